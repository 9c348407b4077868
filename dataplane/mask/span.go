package mask

import (
	"cmp"
	"slices"
)

// span is the bytes of a text from start up to, but not including, end.
type span struct{ start, end int }

func byStart(a, b span) int { return cmp.Compare(a.start, b.start) }

// contain reports whether each inner span lies within an outer one. It sorts both lists.
func contain(outer, inner []span) bool {
	slices.SortFunc(outer, byStart)
	slices.SortFunc(inner, byStart)
	end := 0
	for _, next := range inner {
		for ; len(outer) > 0 && outer[0].start <= next.start; outer = outer[1:] {
			end = max(end, outer[0].end)
		}
		if next.end > end {
			return false
		}
	}
	return true
}

// replace returns a copy of text in which each span is what with makes of it.
// Spans that overlap count as one. With no spans it returns text itself.
func replace(text []byte, spans []span, with func(string) string) []byte {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, byStart)
	replaced, done := make([]byte, 0, len(text)), 0
	for i := 0; i < len(spans); {
		joined := spans[i]
		for i++; i < len(spans) && spans[i].start < joined.end; i++ {
			joined.end = max(joined.end, spans[i].end)
		}
		replaced = append(append(replaced, text[done:joined.start]...), with(string(text[joined.start:joined.end]))...)
		done = joined.end
	}
	return append(replaced, text[done:]...)
}

// whole masks any text that is not empty.
func whole(text string) string {
	if text == "" {
		return ""
	}
	return Masked
}
