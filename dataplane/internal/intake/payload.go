package intake

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hookwheel/hookwheel/dataplane/internal/record"
)

// bodyField is the number of Payload.body.
const bodyField = 5

// encodedPayload is a record.Payload's encoding in two parts, so that a large
// body is never copied whole. A message's fields may come in any order.
type encodedPayload struct{ head, body []byte }

func encodePayload(payload *record.Payload) encodedPayload {
	body := payload.Body
	payload.Body = nil
	size := payload.SizeVT()
	capacity := size + protowire.SizeTag(bodyField) + protowire.SizeVarint(uint64(len(body)))
	fits := capacity+len(body) <= record.ChunkBytes
	if fits {
		capacity += len(body)
	}
	head := make([]byte, size, capacity)
	_, _ = payload.MarshalToSizedBufferVT(head) // It has no text that could be invalid.
	payload.Body = body

	head = protowire.AppendVarint(protowire.AppendTag(head, bodyField, protowire.BytesType), uint64(len(body)))
	if fits {
		return encodedPayload{head: append(head, body...)}
	}
	return encodedPayload{head: head, body: body}
}

func (p encodedPayload) size() int { return len(p.head) + len(p.body) }

// chunk returns one of the parts that the payload is stored in.
func (p encodedPayload) chunk(number int) []byte {
	start := number * record.ChunkBytes
	end := min(start+record.ChunkBytes, p.size())
	switch head := len(p.head); {
	case end <= head:
		return p.head[start:end]
	case start >= head:
		return p.body[start-head : end-head]
	default:
		return append(p.head[start:head:head], p.body[:end-head]...)
	}
}
