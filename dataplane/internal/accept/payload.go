package accept

import (
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// bodyField is the number of Payload.body.
const bodyField = 5

// encodedPayload is a record.Payload's encoding in two parts, so that the body
// is not copied. A message's fields may come in any order.
type encodedPayload struct{ head, body []byte }

// encode reuses the space of the last head.
func (p *encodedPayload) encode(payload *record.Payload) {
	p.body, payload.Body = payload.Body, nil
	p.head = appendFieldStart(record.Append(p.head[:0], payload), bodyField, len(p.body))
	payload.Body = p.body
}

func (p *encodedPayload) size() int { return len(p.head) + len(p.body) }

// parts returns one of the chunks that the payload is stored in, in two parts.
func (p *encodedPayload) parts(number int) (head, body []byte) {
	start := number * record.ChunkBytes
	end := min(start+record.ChunkBytes, p.size())
	split := len(p.head)
	return p.head[min(start, split):min(end, split)], p.body[max(start-split, 0):max(end-split, 0)]
}

// chunk returns those parts as one.
func (p *encodedPayload) chunk(number int) []byte {
	head, body := p.parts(number)
	if len(head) == 0 {
		return body
	}
	return slices.Concat(head, body)
}
