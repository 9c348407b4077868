package trial

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/signature"
)

const (
	// Secret signs the deliveries of every trial.
	Secret = "a secret of the benchmark"

	// BatchSizeHeader marks a delivery as a batch, and counts its events.
	BatchSizeHeader = "Retryx-Batch-Size"
	signatureHeader = "Retryx-Signature"

	// A check that would cost more than the rest of the receiver is made on one request in this many.
	sampleEvery = 64
)

// VerifySignature checks a delivery's signature, whatever its time.
func VerifySignature(ctx *fasthttp.RequestCtx) error {
	return signature.Verify(string(ctx.Request.Header.Peek(signatureHeader)), ctx.PostBody(), Secret, time.Time{}, 0)
}

// Failed is the body of an answer that fails some deliveries of a batch.
type Failed struct {
	Deliveries []string `json:"failed"`
}

// receiveBatch checks the signature and each event. It finds the events by searching, because
// parsing a body takes several times as long as comparing it with what was sent.
func (t *Trial) receiveBatch(endpoint int, ctx *fasthttp.RequestCtx) error {
	if err := VerifySignature(ctx); err != nil {
		return err
	}
	if t.batches.Add(1)%sampleEvery == 1 && !json.Valid(ctx.PostBody()) {
		return errors.New("a batch is not JSON")
	}
	var failed Failed
	count, now := 0, t.Now()
	for fields, rest, found := cutField(ctx.PostBody(), `"json":`); found; fields, rest, found = cutField(rest, `"json":`) {
		count++
		number, size, intact := t.config.Bodies.Leading(rest)
		if rest = bytes.TrimLeft(rest[size:], " "); !intact || len(rest) == 0 || (rest[0] != '}' && rest[0] != ',') {
			return fmt.Errorf("event %d of a batch is not as it was sent", count)
		}
		if !t.expects(endpoint, number) {
			return fmt.Errorf("endpoint %d got event %d, which is not for it", endpoint, number)
		}
		if t.fails(endpoint, number) {
			_, id, _ := cutField(fields, `"delivery_id":`)
			id, _, _ = bytes.Cut(bytes.TrimPrefix(id, []byte(`"`)), []byte(`"`))
			failed.Deliveries = append(failed.Deliveries, string(id))
		} else {
			t.arrive(endpoint, number, now)
		}
	}
	if stated, err := fasthttp.ParseUint(ctx.Request.Header.Peek(BatchSizeHeader)); err != nil || stated != count {
		return fmt.Errorf("a batch has %d events, and its %s is %.20q", count, BatchSizeHeader, ctx.Request.Header.Peek(BatchSizeHeader))
	}
	if failed.Deliveries == nil {
		return nil
	}
	ctx.SetContentType("application/json")
	return json.NewEncoder(ctx).Encode(failed)
}

// cutField returns the text before a key and from the start of its value.
func cutField(text []byte, key string) (before, value []byte, found bool) {
	// JSON is full of quotes, so a search that starts with one would stop every few bytes.
	for from := 1; from < len(text); {
		i := bytes.Index(text[from:], []byte(key[1:]))
		if i < 0 {
			break
		}
		if from += i; text[from-1] == '"' {
			return text[:from-1], bytes.TrimLeft(text[from-1+len(key):], " "), true
		}
		from++
	}
	return text, nil, false
}
