package serve

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	"github.com/hookwheel/hookwheel/dataplane/signature"
)

const (
	maxReceivedBytes = 32 << 20
	maxPrintedBytes  = 2 << 10
)

// receiver is the recipient that --dev provides. It prints what it is sent.
type receiver struct {
	secret, headerPrefix string

	mu  sync.Mutex
	out io.Writer
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxReceivedBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	header := func(name string) string { return request.Header.Get(r.headerPrefix + "-" + name) }
	status, verdict := http.StatusNoContent, "signature verified"
	if err := signature.Verify(header("Signature"), body, r.secret, time.Now(), signature.DefaultTolerance); err != nil {
		status, verdict = http.StatusUnauthorized, "signature NOT verified: "+err.Error()
	}

	var text strings.Builder
	fmt.Fprintf(&text, "\n%s %s %s: %s\n", time.Now().Format(time.TimeOnly), request.Method, show.Safe(request.RequestURI), show.Safe(verdict))
	for _, name := range []string{"Event-Id", "Event-Type", "Delivery-Id", "Attempt", "Signature"} {
		if value := header(name); value != "" {
			fmt.Fprintf(&text, "  %s-%s: %s\n", r.headerPrefix, name, show.Safe(value))
		}
	}
	// Every line of the body is marked, so that none can pose as a verdict.
	for line := range strings.Lines(string(body[:min(len(body), maxPrintedBytes)])) {
		fmt.Fprintf(&text, "  | %s\n", show.Safe(strings.TrimSuffix(line, "\n")))
	}
	if len(body) > maxPrintedBytes {
		fmt.Fprintf(&text, "  (the first %d of %d bytes)\n", maxPrintedBytes, len(body))
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	_, _ = io.WriteString(r.out, text.String())
	w.WriteHeader(status)
}
