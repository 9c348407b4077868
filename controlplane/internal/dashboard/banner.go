package dashboard

// banner tells the visitor how something went or stands, and what to do next. The template "banner" shows it.
type banner struct {
	// Tone is the class that colours it.
	Tone, Text string
	// Next is the label and the address of the next step, if there is one.
	Next ref
}

// success is for an action that did what was asked.
func success(text string) banner { return banner{Tone: "good", Text: text} }

// warning is for what did less than was asked, or needs attention soon.
func warning(text string) banner { return banner{Tone: "warn", Text: text} }

// failure is for what did not work, or does not work now.
func failure(text string) banner { return banner{Tone: "bad", Text: text} }

// then returns the banner with a link to the next step.
func (b banner) then(label, href string) banner {
	b.Next = ref{Name: label, Href: href}
	return b
}

// done leads to one of the project's pages, which says how an action went.
func (v *visit) done(page, outcome string) error {
	return v.redirect(v.Base + page + "?done=" + outcome)
}

// notice returns the banner for an outcome. The URL has only the outcome's name, so that a link cannot put text
// on a page.
func notice(outcome string) banner {
	return map[string]banner{
		"created":  success("Created."),
		"saved":    success("Saved."),
		"deleted":  success("Deleted."),
		"revoked":  success("The key is revoked."),
		"paused":   success("Paused. Events are still accepted, and wait here."),
		"resumed":  success("Resumed. Waiting deliveries may go now."),
		"rotated":  success("The channel has a new ingest URL. The old one no longer works."),
		"retried":  success("The next attempt was brought forward."),
		"canceled": success("Canceled."),

		"ended":     warning("Nothing was canceled, because the delivery had already ended."),
		"canceling": warning("The cancel is stored, but had not taken effect when this page opened. The status below is current."),
	}[outcome]
}
