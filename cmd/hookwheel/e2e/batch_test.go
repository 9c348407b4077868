package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestExampleOfBatches(t *testing.T) {
	n, to := startNode(t), listen(t, always(200))
	n.applyExample("batches.yaml", to)
	wantLines(t, n.ok("export"), "batch:", "max_events: 500", "max_wait: .+")
	n.awaitDelivery(n.ok("channel publish orders --body {}"), 1)
	if got := to.all()[0].header("Retryx-Batch-Size"); got != "1" {
		t.Errorf("the batch's size is %q", got)
	}

	batchOf := func(words string) *hookwheelv1.Batch {
		return decode(n, &hookwheelv1.UpdateEndpointResponse{}, "endpoint update warehouse "+words).GetEndpoint().GetBatch()
	}
	if got := batchOf("--batch-max-bytes 2000"); got.GetMaxEvents() != 500 || got.GetMaxBytes() != 2000 {
		t.Errorf("one flag gives %v", got)
	}
	if got := batchOf("--clear batch"); got != nil {
		t.Errorf("clearing leaves %v", got)
	}
	if got := batchOf("--batch"); got.GetMaxEvents() != 100 || got.GetMaxBytes() != 1<<20 || got.GetMaxWait() != nil {
		t.Errorf("the defaults are %v", got)
	}
	n.fails(1, "must be from 1 to 1000, not 1001", "endpoint update warehouse --batch-max-events 1001")
	n.fails(1, "must be from 0s to 1h", "endpoint update warehouse --batch-max-wait 2h")
	n.fails(1, "cannot be set on a CLI endpoint", "endpoint create laptop --cli --batch")

	n.ok("apply -f", writeFile(t, "version: 1\nendpoints:\n  - {name: defaults, url: '"+to.url+"', batch: {}}\n"))
	wantLines(t, n.ok("endpoint get defaults"), ".*max_events:? 100")
}

func TestExampleOfABatchReceiver(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("the example needs python3")
	}
	const secret = "a secret for the example"
	n := startNode(t)
	receiver := exec.CommandContext(limited(t), python, filepath.Join(repositoryRoot, "docs/examples/batch-receiver.py"), "0")
	receiver.Env = append(os.Environ(), "SECRET="+secret)
	screen := bufio.NewReader(must(receiver.StdoutPipe())(t))
	if err := receiver.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = receiver.Wait() }) // The end of the test's context has killed it.
	next := func() string { return strings.TrimSpace(must(screen.ReadString('\n'))(t)) }
	url := next()

	n.channel("orders")
	n.ok("endpoint create warehouse --channel orders --batch --paused --retry-schedule 10ms --url "+url+" --secret", secret)
	var events []string
	for _, body := range []string{`{"order": 1}`, "not an order", `{"order": 3}`} {
		events = append(events, n.ok("channel publish orders --type order.paid --body", body))
	}
	n.awaitCount(3, "--status-reason paused")
	n.ok("endpoint resume warehouse")
	if got := next() + ", " + next(); got != "order.paid 1, order.paid 3" {
		t.Errorf("the receiver handled %s", got)
	}
	bad := n.awaitDelivery(events[1], 2).GetId()
	wantLines(t, n.ok("delivery get", bad), `1 .* listed_as_failed 3 .*`, `2 .* listed_as_failed 1 .*`)
	wantLines(t, n.ok("delivery attempt", bad, "1"), "Response body, for the whole batch of 3", `.*"failed": \["`+bad+`"\].*`)
	n.awaitCount(2, "--status succeeded")
	n.awaitCount(1, "--status dead")

	if status, _, err := n.post(url, []byte(`{"events":[]}`), "Retryx-Signature: t=1,v1=00"); status != 401 {
		t.Errorf("a wrong signature gets %d, %v", status, err)
	}
}
