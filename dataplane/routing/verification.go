package routing

import (
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/provider"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// IngestPath returns the path of the channel's secret URL.
func (c *Channel) IngestPath() string { return egress.IngestRoute + c.token }

// TypeOf returns the type of an inbound request, given its header block and
// body. It is "" if the request has none, or one that no event may have.
func (c *Channel) TypeOf(headers, body []byte) string {
	if eventType := c.eventType.find(headers, body); len(eventType) <= MaxTypeBytes && isPlainText(eventType) {
		return eventType
	}
	return ""
}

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

func (c *checker) typeSource(message *hookwheelv1.EventTypeSource) Extractor {
	switch source := message.GetSource().(type) {
	case *hookwheelv1.EventTypeSource_Header:
		return c.headerExtractor("event_type.header", source.Header)
	case *hookwheelv1.EventTypeSource_Field:
		return c.fieldExtractor("event_type.field", source.Field)
	}
	return Extractor{}
}
