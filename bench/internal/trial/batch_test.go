package trial

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/dataplane/signature"
)

// batchTrial has had that many events acknowledged.
func batchTrial(t testing.TB, config Config, events int) *Trial {
	t.Helper()
	config.Bodies, config.MaxEvents = payload.NewSet(1, 1<<10, 0), events
	trial, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(trial.Close)
	trial.ledger.issue(events)
	for number := range events {
		trial.ledger.acknowledge(number)
	}
	return trial
}

func (t *Trial) batchOf(numbers ...int) string {
	var items []string
	for _, number := range numbers {
		items = append(items, fmt.Sprintf(`{"id":"evt_%d","delivery_id":"dlv_%[1]d","content_type":"application/json","json":%s}`,
			number, t.config.Bodies.Append(nil, number)))
	}
	return `{"events":[` + strings.Join(items, ",") + `]}`
}

func (t *Trial) receiveSigned(body string, size int, secret string) (answer string) {
	var ctx fasthttp.RequestCtx
	ctx.Request.SetBodyString(body)
	ctx.Request.Header.Set(BatchSizeHeader, strconv.Itoa(size))
	ctx.Request.Header.SetBytesV(signatureHeader, new(signature.Signer).Append(nil, []signature.Key{signature.NewKey(secret)}, 1, []byte(body)))
	t.receive(0, &ctx)
	return strings.TrimSpace(string(ctx.Response.Body()))
}

func TestEachEventOfABatchIsChecked(t *testing.T) {
	type counts struct{ lost, altered, duplicated int64 }
	for name, test := range map[string]struct {
		numbers          []int
		old, new, secret string
		want             counts
	}{
		"whole":             {numbers: []int{0, 1, 2}},
		"one is missing":    {numbers: []int{0, 2}, want: counts{lost: 1, altered: 1}},
		"one comes twice":   {numbers: []int{0, 2, 2}, want: counts{lost: 1, duplicated: 1}},
		"one was not sent":  {numbers: []int{0, 1, 3}, want: counts{lost: 1, altered: 1}},
		"a byte is changed": {numbers: []int{0, 1, 2}, old: `"}}]}`, new: `x"}}]}`, want: counts{lost: 1, altered: 1}},
		"it is not JSON":    {numbers: []int{0, 1, 2}, old: `}}]}`, new: `}}]`, want: counts{lost: 3, altered: 1}},
		"another secret":    {numbers: []int{0, 1, 2}, secret: "x", want: counts{lost: 3, altered: 1}},
	} {
		trial := batchTrial(t, Config{}, 3)
		trial.receiveSigned(strings.Replace(trial.batchOf(test.numbers...), test.old, test.new, 1), 3, Secret+test.secret)
		if got := (counts{trial.ledger.missing(), trial.ledger.altered.Load(), trial.ledger.duplicated.Load()}); got != test.want {
			t.Errorf("%s: got %+v; want %+v", name, got, test.want)
		}
	}
}

func TestAFailedEventIsOwedUntilItComesAgain(t *testing.T) {
	trial := batchTrial(t, Config{FailShare: 1}, 2)
	for _, step := range []struct {
		numbers []int
		answer  string
		owed    int64
	}{{[]int{0}, `{"failed":["dlv_0"]}`, 2}, {[]int{0, 1}, `{"failed":["dlv_1"]}`, 1}, {[]int{1}, "", 0}} {
		if answer := trial.receiveSigned(trial.batchOf(step.numbers...), len(step.numbers), Secret); answer != step.answer || trial.ledger.missing() != step.owed {
			t.Errorf("got %s with %d owed; want %+v", answer, trial.ledger.missing(), step)
		}
	}
}
