package ingest

import (
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
)

// LimitError is a Store's refusal of a submission that is past one of its
// project's limits. It is answered with 429.
type LimitError struct {
	Cause      string
	RetryAfter time.Duration
	// Lasting says that the limit is the month's, so trying again soon will not help.
	Lasting bool
}

func (e *LimitError) Error() string { return e.Cause }

func (e *LimitError) refusal() *refusal {
	r := refuse(fasthttp.StatusTooManyRequests, "%s", e.Cause)
	r.retryAfter = strconv.Itoa(max(int((e.RetryAfter+time.Second-1)/time.Second), 1))
	return r
}
