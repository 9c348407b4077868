package attempt

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// The recipient's own text is never quoted, since it may repeat a credential.
var (
	errAnswerTooLong = errors.New("it is too long")
	errAnswerEncoded = errors.New("its Content-Encoding cannot be undone")
	errAnswerInvalid = errors.New(`it is not a valid JSON object, with "failed" a list of delivery ids`)
)

// namesFailed finds a list in an answer that is not an object, such as one that was encoded twice.
var namesFailed = regexp.MustCompile(`"failed\\*"\s*:`)

// ReadLimit returns how much of a response's body the attempt needs. The answer to a batch is needed whole,
// and may be one that repeats the request.
func (a *Attempt) ReadLimit() int {
	const listBytes = 256 << 10
	if a.Batch == nil {
		return a.Target.ResponseLimit
	}
	return listBytes + 2*len(a.Request.Body)
}

// ReadFailed finds the deliveries that the answer to a batch lists as failed, and then cuts the body down to what
// may be stored. If the answer could have a list that cannot be read, the whole attempt has failed.
func (r *Result) ReadFailed(a *Attempt) {
	if r.failed = nil; r.Succeeded() {
		if err := r.readFailed(a.ReadLimit()); err != nil {
			r.Class = hookwheelv1.ErrorClass_ERROR_CLASS_RESPONSE
			r.Message = "cannot tell from the answer which of the batch's deliveries failed: " + err.Error()
		}
	}
	limit := a.Target.ResponseLimit
	if len(r.ResponseBody) > limit {
		r.ResponseBody, r.Truncated = bytes.Clone(r.ResponseBody[:limit]), true
	}
	r.Truncated = r.Truncated && limit > 0
}

func (r *Result) readFailed(limit int) error {
	body, cut, err := r.decodedBody(limit)
	if err != nil {
		return err
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	switch isObject := bytes.HasPrefix(body, []byte("{")); {
	case cut && (isObject || len(body) == 0):
		return errAnswerTooLong
	case isObject:
		var answer struct {
			Failed idSet `json:"failed,case:ignore"`
		}
		if json.Unmarshal(body, &answer, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
			return errAnswerInvalid
		}
		r.failed = answer.Failed
	case namesFailed.Match(body):
		return errAnswerInvalid
	}
	return nil
}

// decodedBody undoes the body's Content-Encoding, and reports whether the result is only its start.
func (r *Result) decodedBody(limit int) (body []byte, cut bool, err error) {
	coding, _ := header.Get(r.ResponseHeaders, "Content-Encoding")
	if len(r.ResponseBody) == 0 || len(coding) == 0 || header.Is(coding, "identity") {
		return r.ResponseBody, r.Truncated, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(r.ResponseBody))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(reader, int64(limit)))
	}
	if err != nil {
		return nil, false, errAnswerEncoded
	}
	return body, len(body) == limit, nil
}

// idSet has the ids in a list. It takes an event's id too, since to ignore that likely slip would lose the event.
type idSet map[ids.ID]struct{}

// UnmarshalJSON adds to the set, so that no repeat of the list hides an earlier one.
func (s *idSet) UnmarshalJSON(text []byte) error {
	var list []*string
	if err := json.Unmarshal(text, &list, jsontext.AllowInvalidUTF8(true)); err != nil {
		return err
	}
	if *s == nil {
		*s = idSet{}
	}
	for _, name := range list {
		if name == nil {
			return errAnswerInvalid
		}
		for _, kind := range [...]ids.Kind{ids.Delivery, ids.Event} {
			if id, ok := kind.Parse(*name); ok {
				(*s)[id] = struct{}{}
			}
		}
	}
	return nil
}

// lists reports whether the answer lists a delivery as failed.
func (r *Result) lists(d *Delivery) bool {
	_, byDelivery := r.failed[d.ID]
	_, byEvent := r.failed[ids.FromBytes(d.Record.Event)]
	return byDelivery || byEvent
}
