package httpclient

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
)

// readWithNetHTTP returns the final response's status and body.
func readWithNetHTTP(answer string) (int, []byte, error) {
	for reader := bufio.NewReader(strings.NewReader(answer)); ; {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return 0, nil, err
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err != nil || response.StatusCode >= http.StatusOK {
			return response.StatusCode, body, err
		}
	}
}

// The two forgive different faults, but where both read a success to its end, it is the same one.
func FuzzSuccessAgreesWithNetHTTP(f *testing.F) {
	for _, c := range responseCases {
		f.Add(c.answer[:min(len(c.answer), 300)])
	}
	sender := New(Config{})
	f.Cleanup(sender.Close)
	f.Fuzz(func(t *testing.T, answer string) {
		c := &call{sender: sender, ctx: t.Context(), deadline: time.Now().Add(time.Hour), reader: bufio.NewReader(strings.NewReader(answer))}
		var result attempt.Result
		reusable, failed := c.readResponse(len(answer), &result)
		status, body, err := readWithNetHTTP(answer)
		if failed != nil || err != nil || !isSuccess(result.Status) {
			return
		}
		// Only on a connection that is used again could a misread length pass for the next answer.
		if status != result.Status || reusable && string(body) != string(result.ResponseBody) {
			t.Errorf("%q is %d %q to us, and %d %q to net/http", answer, result.Status, result.ResponseBody, status, body)
		}
	})
}
