package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/bench/gateway"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// startListener runs `hookwheel listen` until the test ends, with state as the user's state directory.
func (n *node) startListener(state, words string, args ...string) *gateway.Process {
	n.t.Helper()
	command := n.Command(n.t.Context(), append(strings.Fields("listen "+words), args...)...)
	command.Env = append(command.Env, "XDG_STATE_HOME="+state)
	process := must(gateway.StartProcess(command, filepath.Join(n.t.TempDir(), "log")))(n.t)
	n.t.Cleanup(func() {
		if process.Kill(); n.t.Failed() {
			n.t.Logf("listen %s printed:\n%s", words, process.LogTail())
		}
	})
	return process
}

// awaitOutput waits until a process has printed a match, and returns its groups.
func awaitOutput(t *testing.T, process *gateway.Process, pattern string) (groups []string) {
	t.Helper()
	eventually(t, func() error {
		if groups = regexp.MustCompile(pattern).FindStringSubmatch(process.Log()); groups == nil {
			return fmt.Errorf("nothing matches %q in:\n%s", pattern, process.LogTail())
		}
		return nil
	})
	return groups
}

func awaitTrue(t *testing.T, what string, condition func() bool) {
	t.Helper()
	eventually(t, func() error {
		if !condition() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}

// cliEndpoint makes a channel and a CLI endpoint with one name, and returns the ingest URL.
func (n *node) cliEndpoint(name string, args ...string) string {
	n.t.Helper()
	url := n.channel(name)
	n.ok("endpoint create "+name+" --cli --channel "+name, args...)
	return url
}

// listenerCall is a pull or a report, before or after the server has answered it.
type listenerCall struct {
	report   *hookwheelv1.ReportRequest
	pulled   *hookwheelv1.PullResponse
	answered bool
}

// trap is a proxy for a listener. A call that it catches goes no further, and its connection stays open.
type trap struct {
	url           string
	armed, sprung atomic.Bool
}

func setTrap(t *testing.T, n *node, catches func(listenerCall) bool) *trap {
	trap := new(trap)
	trap.armed.Store(true)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var x listenerCall
		caught := func() bool {
			if !trap.armed.Load() || !catches(x) {
				return false
			}
			trap.sprung.Store(true)
			<-request.Context().Done()
			return true
		}
		body, _ := io.ReadAll(request.Body)
		if strings.HasSuffix(request.URL.Path, "/report") {
			x.report = new(hookwheelv1.ReportRequest)
			_ = proto.Unmarshal(body, x.report) // The server refuses what does not decode.
		}
		if caught() {
			return
		}
		answer, contentType, err := passOn(n, request, body)
		if x.answered = err == nil; x.report == nil {
			x.pulled = new(hookwheelv1.PullResponse)
			_ = proto.Unmarshal(answer, x.pulled)
		}
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
		} else if !caught() {
			w.Header().Set("Content-Type", contentType)
			_, _ = w.Write(answer)
		}
	}))
	t.Cleanup(server.Close)
	trap.url = server.URL
	return trap
}

func passOn(n *node, request *http.Request, body []byte) (answer []byte, contentType string, err error) {
	onward, err := http.NewRequestWithContext(request.Context(), request.Method, n.DataURL()+request.RequestURI, bytes.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	onward.Header = request.Header
	response, err := n.http.Do(onward)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return answer, response.Header.Get("Content-Type"), err
}
