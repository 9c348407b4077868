package attempt

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// itemWriter writes the items of a batch's body. The zero value is ready.
type itemWriter struct {
	// The events of a batch often have the same time, which is then formatted once.
	timeMS   int64
	timeText []byte

	contentType []byte
	fields      []field // These are the item's other headers.
	usedBase64  bool    // The last item has its body in that form.
}

type field struct{ name, value []byte }

// append adds what a single request would have carried of an event, as a JSON object.
func (w *itemWriter) append(dst []byte, a *Attempt, createdMS int64) []byte {
	if w.timeMS != createdMS || w.timeText == nil {
		w.timeMS, w.timeText = createdMS, time.UnixMilli(createdMS).UTC().AppendFormat(w.timeText[:0], "2006-01-02T15:04:05.000Z")
	}
	w.chooseHeaders(a)
	request := &a.Request

	dst = append(append(dst, `{"id":"`...), a.EventID...)
	dst = append(append(dst, `","delivery_id":"`...), a.DeliveryID...)
	dst = strconv.AppendInt(append(dst, `","attempt":`...), int64(a.Number), 10)
	dst = appendString(append(dst, `,"type":`...), a.EventType)
	dst = append(append(dst, `,"create_time":"`...), w.timeText...)
	dst = appendString(append(dst, `","content_type":`...), w.contentType)
	if string(request.Method) != http.MethodPost {
		dst = appendMember(dst, `,"method":`, request.Method)
	}
	dst = appendMember(dst, `,"path":`, request.Path)
	dst = appendMember(dst, `,"query":`, request.Query)
	dst = w.appendHeaders(dst)
	if w.usedBase64 = !isEmbeddable(request.Body, w.contentType); !w.usedBase64 {
		return append(append(append(dst, `,"json":`...), request.Body...), '}')
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `,"body_base64":"`...), request.Body), `"}`...)
}

// chooseHeaders finds the headers that are the event's own: the original ones and a transform's. Custom
// headers go on the request instead, except those that describe a body. As in a single request, a
// later layer replaces an earlier one's headers of the same name.
func (w *itemWriter) chooseHeaders(a *Attempt) {
	w.contentType, w.fields = nil, w.fields[:0]
	layers := a.HeaderLayers()
	for i, layer := range layers {
		if len(layer) == 0 {
			continue
		}
		var replaced header.Names
		for _, later := range layers[i+1:] {
			replaced.AddAll(later)
		}
		custom := i > 0 && i < len(layers)-1
		for name, value := range header.All(layer) {
			switch {
			case replaced.Has(name), custom && !header.DescribesBody(name):
			case header.Is(name, "Content-Type"):
				w.contentType = value
			case !a.Target.Reserved.Has(name) && !header.IsHopByHop(name):
				w.fields = append(w.fields, field{bytes.ToLower(name), value})
			}
		}
	}
}

// appendHeaders joins the values of a repeated header, since some parsers refuse a repeated name.
func (w *itemWriter) appendHeaders(dst []byte) []byte {
	if len(w.fields) == 0 {
		return dst
	}
	slices.SortStableFunc(w.fields, func(a, b field) int { return bytes.Compare(a.name, b.name) })
	opening := `,"headers":{`
	for rest := w.fields; len(rest) > 0; opening = "," {
		name, value := rest[0].name, slices.Clip(rest[0].value)
		for rest = rest[1:]; len(rest) > 0 && bytes.Equal(rest[0].name, name); rest = rest[1:] {
			value = append(append(value, ", "...), rest[0].value...)
		}
		dst = appendString(append(appendString(append(dst, opening...), name), ':'), value)
	}
	clear(w.fields) // They point into the payload.
	return append(dst, '}')
}

func appendMember(dst []byte, opening string, value []byte) []byte {
	if len(value) == 0 {
		return dst
	}
	return appendString(append(dst, opening...), value)
}

func appendString[T header.Text](dst []byte, text T) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // It reports bytes that are not UTF-8, and writes U+FFFD for them.
	return dst
}

// isEmbeddable reports whether a body can stand in a batch as it is. Text that only
// happens to be a JSON number, string or literal is not taken for one.
func isEmbeddable(body, contentType []byte) bool {
	if first := byteAt(body, skipSpace(body, 0)); first != '{' && first != '[' && !bytes.Contains(bytes.ToLower(contentType), []byte("json")) {
		return false
	}
	return isPortableJSON(body)
}
