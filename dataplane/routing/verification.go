package routing

import (
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/provider"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// verification gives a channel its verifier, and whatever the provider's preset
// has that the channel does not set itself. If the settings are wrong, the
// verifier refuses every request.
func (c *checker) verification(channel *Channel, message *hookwheelv1.Channel) {
	if message.GetVerification() == nil {
		return
	}
	verifier, err := provider.New(message.GetVerification())
	if err != nil {
		c.refuse("verification."+err.Field, "%s", err.Problem)
	}
	channel.Verifier = verifier
	if dedupe := message.GetDedupe(); dedupe.GetSource() == nil && !dedupe.GetDisabled() {
		channel.Dedupe = c.firstOf(verifier.Key)
	} else {
		verifier.Key = nil // The preset's rule on retries does not apply to the channel's own key.
	}
	if message.GetEventType().GetSource() == nil {
		channel.eventType = c.firstOf(verifier.Type)
	}
	if reply := verifier.Reply; reply != nil && message.GetResponse() == nil {
		channel.Response = Response{Status: reply.Status, ContentType: reply.ContentType, Body: append([]byte{}, reply.Body...)}
	}
}

// firstOf returns an extractor that tries a preset's sources in turn.
func (c *checker) firstOf(sources []provider.Source) (first Extractor) {
	for _, source := range slices.Backward(sources) {
		next := first
		if source.Header != "" {
			first = c.headerExtractor("verification.provider", source.Header)
		} else {
			first = c.fieldExtractor("verification.provider", source.Field)
		}
		if next != (Extractor{}) {
			first.otherwise = &next
		}
	}
	return first
}
