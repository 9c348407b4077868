package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// arrival is a request as it was on the wire.
type arrival struct {
	line    string
	headers []string
	body    string
}

func (a *arrival) header(name string) string { return a.httpHeader().Get(name) }
func (a *arrival) event() string             { return a.header("Retryx-Event-Id") }

func (a *arrival) httpHeader() http.Header {
	header := http.Header{}
	for _, line := range a.headers {
		name, value, _ := strings.Cut(line, ":")
		header.Add(name, strings.TrimSpace(value))
	}
	return header
}

// receiver is a recipient on a raw socket, so that no HTTP library tidies what it gets.
type receiver struct {
	t   *testing.T
	url string
	// idleLimit, if set, closes a connection that long after its last answer.
	idleLimit atomic.Int64
	open      atomic.Int32

	mu       sync.Mutex
	arrivals []*arrival
}

func answer(status int, body string, headers ...string) string {
	lines := append([]string{fmt.Sprintf("HTTP/1.1 %d %s", status, http.StatusText(status)), fmt.Sprint("Content-Length: ", len(body))}, headers...)
	return strings.Join(lines, "\r\n") + "\r\n\r\n" + body
}

func always(status int) func(*arrival) string {
	return func(*arrival) string { return answer(status, "") }
}

// listen starts a receiver that writes what respond returns.
func listen(t *testing.T, respond func(*arrival) string) *receiver {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { listener.Close() })
	r := &receiver{t: t, url: "http://" + listener.Addr().String()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.open.Add(1)
			go r.serve(conn, respond)
		}
	}()
	return r
}

func (r *receiver) serve(conn net.Conn, respond func(*arrival) string) {
	defer r.open.Add(-1)
	defer conn.Close()
	for reader := bufio.NewReader(conn); ; {
		request, err := readArrival(reader)
		if err != nil {
			return
		}
		response := respond(request)
		r.mu.Lock()
		r.arrivals = append(r.arrivals, request)
		r.mu.Unlock()
		if _, err := io.WriteString(conn, response); err != nil {
			return
		}
		if limit := time.Duration(r.idleLimit.Load()); limit > 0 && conn.SetReadDeadline(time.Now().Add(limit)) != nil {
			return
		}
	}
}

func readArrival(reader *bufio.Reader) (*arrival, error) {
	var lines []string
	for {
		line, err := reader.ReadString('\n')
		if err != nil {
			return nil, err
		}
		if line == "\r\n" {
			break
		}
		lines = append(lines, strings.TrimSuffix(line, "\r\n"))
	}
	request := &arrival{line: lines[0], headers: lines[1:]}
	length, _ := strconv.ParseInt(request.header("Content-Length"), 10, 64) // None means no body.
	var body strings.Builder
	body.Grow(int(length))
	_, err := io.CopyN(&body, reader, length)
	request.body = body.String()
	return request, err
}

func (r *receiver) all() []*arrival {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.arrivals)
}

func (r *receiver) byEvent() map[string][]*arrival {
	grouped := map[string][]*arrival{}
	for _, request := range r.all() {
		grouped[request.event()] = append(grouped[request.event()], request)
	}
	return grouped
}

// await waits until an event or job has arrived that many times, and returns the last of them.
func (r *receiver) await(id string, times int) (request *arrival) {
	r.t.Helper()
	eventually(r.t, func() error {
		arrived := r.byEvent()[id]
		if len(arrived) < times {
			return fmt.Errorf("%s arrived %d times, want %d", id, len(arrived), times)
		}
		request = arrived[times-1]
		return nil
	})
	return request
}
