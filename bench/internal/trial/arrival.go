package trial

import (
	"fmt"
	"math"
	"time"

	"github.com/valyala/fasthttp"
)

func (t *Trial) receive(endpoint int, ctx *fasthttp.RequestCtx) {
	if t.config.ReceiverDelay > 0 {
		time.Sleep(t.config.ReceiverDelay)
	}
	check := t.receiveSingle
	if ctx.Request.Header.Peek(BatchSizeHeader) != nil {
		check = t.receiveBatch
	}
	if err := check(endpoint, ctx); err != nil {
		t.ledger.altered.Add(1)
		t.firstAltered.CompareAndSwap(nil, new(err.Error()))
	}
}

func (t *Trial) receiveSingle(endpoint int, ctx *fasthttp.RequestCtx) error {
	body := ctx.PostBody()
	number, found := t.config.Bodies.Number(body)
	if !found || !t.expects(endpoint, number) {
		return fmt.Errorf("endpoint %d got a body that is not for it: %.64q", endpoint, body)
	}
	if t.fails(endpoint, number) {
		ctx.SetStatusCode(fasthttp.StatusInternalServerError)
	} else {
		t.arrive(endpoint, number, t.Now())
	}
	if !t.config.Rewritten && !t.config.Bodies.Intact(body, number) {
		return fmt.Errorf("event %d is not as it was sent", number)
	}
	if t.config.Signed && number%sampleEvery == 0 {
		return VerifySignature(ctx)
	}
	return nil
}

func (t *Trial) expects(endpoint, number int) bool {
	return number < t.ledger.sent() && endpoint >= 0 && endpoint/t.config.FanOut == number%t.config.Channels
}

// fails reports whether the receiver is to fail this attempt. It fails an event only once, and only at its first endpoint.
func (t *Trial) fails(endpoint, number int) bool {
	return t.config.FailShare > 0 && endpoint%t.config.FanOut == 0 && float64(scramble(uint64(number))) < t.config.FailShare*math.MaxUint64 &&
		t.ledger.fail(number)
}

func (t *Trial) arrive(endpoint, number int, now time.Duration) {
	due, first := t.ledger.arrive(number, endpoint%t.config.FanOut)
	if !first {
		return
	}
	if t.inWindow(due) {
		t.endToEnd.record(now - due)
	}
	if t.config.OnArrival != nil && t.inWindow(now) {
		t.config.OnArrival(now)
	}
}

// scramble is SplitMix64's output function: each number gives a different result, which looks random.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
