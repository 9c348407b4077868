package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane"
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	adminToken     = "an-admin-token-for-the-tests"
	publicURL      = "https://hooks.test"
	testPartitions = 2
)

// fixture is a control plane on loopback, over a real catalog and data plane.
// As a client it is the admin. Nothing that it sends leaves the process.
type fixture struct {
	client
	config  Config
	host    *raftlog.Host
	clock   *clock.Manual
	unready atomic.Bool
}

// stubResolver knows a private and a public name.
type stubResolver struct{}

func (stubResolver) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	switch host {
	case "intranet.test":
		return []netip.Addr{netip.MustParseAddr("10.1.2.3")}, nil
	case "public.test":
		return []netip.Addr{netip.MustParseAddr("93.184.215.14")}, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
}

func neverDial(context.Context, netip.AddrPort) (net.Conn, error) {
	return nil, errors.New("this test dials nothing")
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	logger := slog.New(slog.DiscardHandler)
	host, err := raftlog.Open(raftlog.Config{Dir: t.TempDir(), NodeID: "node", Logger: logger})
	must(t, err)
	f := &fixture{host: host, clock: clock.NewManual(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	table, guard := routing.NewTable(), egress.NewGuard()
	f.config = Config{
		Catalog: catalog.New(table, f.clock, logger),
		Table:   table,
		Guard:   guard,
		Plane: dataplane.New(dataplane.Config{
			Host: host, Table: table, Guard: guard, Logger: logger, Clock: f.clock, Resolver: stubResolver{}, Dial: neverDial,
		}),
		PublicURL: func() string { return publicURL + "/" },
		Ready: func() error {
			if f.unready.Load() {
				return errors.New("still catching up")
			}
			return nil
		},
		Cluster:  hookwheelv1connect.UnimplementedClusterServiceHandler{},
		Resolver: stubResolver{},
		Clock:    f.clock,
		Logger:   logger,
	}
	t.Cleanup(func() {
		must(t, host.Close())
		f.config.Plane.Close()
	})
	f.config.Catalog.Attach(host, f.startGroup(t, f.config.Catalog.GroupConfig()))
	must(t, f.config.Catalog.Initialize(t.Context(), testPartitions, adminToken))
	f.client = serve(t, f.config)
	return f
}

func (f *fixture) startGroup(t *testing.T, config raftlog.GroupConfig) *raftlog.Group {
	config.Bootstrap = []raftlog.NodeID{"node"}
	group, err := f.host.Start(config)
	must(t, err)
	return group
}

// startPartitions is for tests that store or read history.
func (f *fixture) startPartitions() {
	for partition := range testPartitions {
		f.startGroup(f.t, f.config.Plane.PartitionConfig(partition))
	}
}

func serve(t *testing.T, config Config) client {
	server := httptest.NewUnstartedServer(nil)
	server.Config = New(config).HTTPServer()
	server.Start()
	t.Cleanup(server.Close)
	return client{t: t, url: server.URL, http: server.Client(), token: adminToken}
}

// newKey makes a key from the fields given, and returns a client that uses it.
func (f *fixture) newKey(project, fields string) client {
	f.t.Helper()
	return f.as(f.ok("KeyService/CreateKey", `{"project": %q, "key": {%s}}`, project, fields).text("token"))
}

// client calls the API with JSON, as curl does.
type client struct {
	t     *testing.T
	url   string
	http  *http.Client
	token string
}

func (c client) as(token string) client {
	c.token = token
	return c
}

// answer is a JSON document, or part of one.
type answer string

// at returns the JSON at a dotted path, compact, or "" if there is none.
func (a answer) at(path string) answer {
	var value any
	if json.Unmarshal([]byte(a), &value) != nil {
		return ""
	}
	for step := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		value = object[step]
		if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			value = list[i]
		}
	}
	if value == nil {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return ""
	}
	return answer(strings.TrimSpace(text.String()))
}

// text is at, with a string unquoted.
func (a answer) text(path string) string {
	found := string(a.at(path))
	if unquoted, err := strconv.Unquote(found); err == nil {
		return unquoted
	}
	return found
}

// names returns the names of a list's items.
func (a answer) names(list string) (names []string) {
	for i := 0; a.at(fmt.Sprint(list, ".", i)) != ""; i++ {
		names = append(names, a.text(fmt.Sprint(list, ".", i, ".name")))
	}
	return names
}

// call sends a request to "Service/Method". An error's answer has a code.
func (c client) call(method, format string, args ...any) answer {
	c.t.Helper()
	_, body := c.send(http.MethodPost, "/hookwheel.v1."+method, "application/json", fmt.Sprintf(format, args...))
	return body
}

func (c client) send(method, path, contentType, body string) (int, answer) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	must(c.t, err)
	request.Header.Set("Content-Type", contentType)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	must(c.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(c.t, err)
	return response.StatusCode, answer(data)
}

// ok is call for a request that must succeed.
func (c client) ok(method, format string, args ...any) answer {
	c.t.Helper()
	status, body := c.send(http.MethodPost, "/hookwheel.v1."+method, "application/json", fmt.Sprintf(format, args...))
	if status != http.StatusOK {
		c.t.Fatalf("%s: %d %s", method, status, body)
	}
	return body
}

// refused checks that a request fails with "code" or "code: part of the message".
func (c client) refused(want, method, format string, args ...any) {
	c.t.Helper()
	got := c.call(method, format, args...)
	code, part, _ := strings.Cut(want, ": ")
	if got.text("code") != code || !strings.Contains(got.text("message"), part) {
		c.t.Errorf("%s %.200s\n got %.400s\nwant %s", method, fmt.Sprintf(format, args...), got, want)
	}
}

// expect checks pairs of a path and the text there.
func (c client) expect(got answer, pairs ...string) {
	c.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if text := got.text(pairs[i]); text != pairs[i+1] {
			c.t.Errorf("%s = %q, want %q", pairs[i], text, pairs[i+1])
		}
	}
}

func (c client) addChannel(name string) answer {
	c.t.Helper()
	return c.ok("ChannelService/CreateChannel", `{"channel": {"name": %q}}`, name).at("channel")
}

func (c client) addEndpoint(name string, channels ...string) answer {
	c.t.Helper()
	list, err := json.Marshal(channels)
	must(c.t, err)
	return c.ok("EndpointService/CreateEndpoint", `{"endpoint": {"name": %q, "url": "https://public.test/", "channels": %s}}`, name, list).at("endpoint")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
