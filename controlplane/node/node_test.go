package node

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// lone prepares a node with no cluster port.
func (r *rig) lone() *testNode {
	n := r.add("a", RoleAll)
	n.config.ClusterSecret, n.config.AdvertiseAddr = "", ""
	return n
}

func TestTheFirstAdminKeyIsMadeOnce(t *testing.T) {
	r := newRig(t)
	n := r.lone()
	n.config.AdminKey = ""
	r.start(n)
	path := filepath.Join(n.config.DataDir, "admin.key")
	content, err := os.ReadFile(path)
	r.must(err)
	info, err := os.Stat(path)
	r.must(err)
	key := strings.TrimSpace(string(content))
	if info.Mode().Perm() != 0o600 || n.ClusterAddr() != "" || strings.Contains(r.log.String(), key) {
		t.Fatalf("mode %v, cluster port %q, or the key is in the log", info.Mode(), n.ClusterAddr())
	}
	r.until(func() error { return unless(n.dir.Get().Founding == nil, "the founding is not over") })
	n.shutDown()

	// The operator may take the file away, and a key in the environment is too late.
	r.must(os.Remove(path))
	n.config.AdminKey = testAdminKey
	r.start(n)
	_, err = n.table.Authenticate(key, time.Now())
	r.must(err)
	r.untilLogged("HOOKWHEEL_ADMIN_KEY is not a key of this cluster")
	if _, err := os.Stat(path); err == nil {
		t.Fatal("admin.key was written again")
	}
}

func TestBadSettingsAreRefusedBeforeAnythingIsStored(t *testing.T) {
	r := newRig(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer taken.Close()
	join := func(addrs ...string) func(*Config) {
		return func(c *Config) { c.ClusterSecret, c.Join = testSecret, addrs }
	}
	for want, spoil := range map[string]func(*Config){
		"--data-addr " + taken.Addr().String() + " is already in use":    func(c *Config) { c.DataAddr = taken.Addr().String() },
		"--control-addr " + taken.Addr().String() + " is already in use": func(c *Config) { c.ControlAddr = taken.Addr().String() },
		`--data-addr is "7870"`:                     func(c *Config) { c.DataAddr = "7870" },
		`--role is "both"`:                          func(c *Config) { c.Role = "both" },
		"--partitions is 257":                       func(c *Config) { c.Partitions = 257 },
		"--memtable-mib is -1":                      func(c *Config) { c.MemTableMiB = -1 },
		`--node-name is "a b"`:                      func(c *Config) { c.NodeName = "a b" },
		"--public-url must be":                      func(c *Config) { c.PublicURL = "hooks.example.com" },
		"cannot be negative":                        func(c *Config) { c.ShutdownDelay = -time.Second },
		"HOOKWHEEL_ADMIN_KEY has 5 characters":      func(c *Config) { c.AdminKey = "short" },
		"HOOKWHEEL_ADMIN_KEY has 12 characters":     func(c *Config) { c.AdminKey = strings.Repeat("é", 12) },
		"a control character":                       func(c *Config) { c.AdminKey = testAdminKey + "\n" },
		"HOOKWHEEL_CLUSTER_SECRET has 5 characters": func(c *Config) { c.ClusterSecret = "short" },
		"need HOOKWHEEL_CLUSTER_SECRET":             func(c *Config) { c.Join = []string{taken.Addr().String()} },
		`--join has "http://a:1"`:                   join("http://a:1"),
		`--join has "a"`:                            join("a"),
		"--join lists a:1 twice":                    join("a:1", "a:1"),
		"but --join lists 2 addresses":              func(c *Config) { join("a:1", "b:1")(c); c.BootstrapExpect = 3 },
		"which other nodes cannot dial":             func(c *Config) { c.ClusterSecret, c.AdvertiseAddr = testSecret, "0.0.0.0:1" },
		"must be set together":                      func(c *Config) { c.DataTLS.CertFile = "cert.pem" },
		"cannot load --control-tls-cert":            func(c *Config) { c.ControlTLS = KeyPair{"absent.pem", "absent.key"} },
	} {
		config := r.loneConfig("a")
		spoil(&config)
		_, err := Start(r.context(), config)
		r.wantError(err, want)
		if _, err := os.Stat(config.DataDir); err == nil {
			t.Errorf("%s: the data directory was made", want)
		}
	}
}

func TestADirectoryThatCannotBeTrustedIsRefused(t *testing.T) {
	r := newRig(t)
	n := r.lone()
	r.start(n)
	_, err := Start(r.context(), n.config)
	r.wantError(err, "locked by another hookwheel process")
	n.shutDown()

	other := n.config
	other.Role, other.ClusterSecret = RoleControl, testSecret
	_, err = Start(r.context(), other)
	r.wantError(err, "belongs to a node with --role all")

	r.must(os.RemoveAll(filepath.Join(n.config.DataDir, "store", "group-2")))
	r.wantError(n.refused(), "group-2: the replica is missing. If other nodes hold replicas")
}

func TestShutdownFailsReadinessAndFinishesItsWork(t *testing.T) {
	r := newRig(t)
	n := r.lone()
	n.config.ShutdownDelay, n.config.ShutdownTimeout = time.Hour, time.Hour
	r.start(n)
	traffic := n.newTraffic()
	node := n.Node
	ctx, endDelay := context.WithCancel(t.Context())
	defer endDelay()
	stopped := make(chan error, 1)
	go func() { stopped <- node.Shutdown(ctx) }()
	for _, addr := range []string{n.DataAddr(), n.ControlAddr()} {
		r.until(func() error {
			status, answer := request(http.MethodGet, "http://"+addr+"/readyz", "")
			return unless(status == 503, "%s/readyz gives %d %s", addr, status, answer)
		})
	}
	r.must(traffic.offer(n.DataAddr()))
	traffic.flows()
	endDelay()
	r.must(<-stopped)
}

func TestShutdownRepeatsNoAttempt(t *testing.T) {
	r := newRig(t)
	n := r.lone()
	n.config.ShutdownTimeout = 2 * deadline
	r.start(n)
	var arrivals atomic.Int32
	blocked, release := context.WithCancel(t.Context())
	defer release()
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrivals.Add(1)
		<-blocked.Done()
	}))
	t.Cleanup(receiver.Close)
	n.allowLoopback()
	channel := n.createChannel("slow", 0)
	r.must(n.createEndpoint("slow", receiver.URL, 0, "slow"))
	request(http.MethodPost, channel.IngestUrl, "blocked")
	r.until(func() error { return unless(arrivals.Load() == 1, "nothing has arrived") })

	// The recipient answers only once the node has had time to leave without it.
	time.AfterFunc(300*time.Millisecond, release)
	n.shutDown()
	r.start(n)
	list, err := hookwheelv1connect.NewDeliveryServiceClient(n.client()).ListDeliveries(t.Context(), new(hookwheelv1.ListDeliveriesRequest))
	r.must(err)
	if got := list.Deliveries[0]; got.Status != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED || arrivals.Load() != 1 {
		t.Fatalf("after %d arrivals: %v", arrivals.Load(), got)
	}
}

func TestTheLastNodeCannotGo(t *testing.T) {
	r := newRig(t)
	n := r.lone()
	r.start(n)
	_, err := n.clusterAPI().DrainNode(t.Context(), &hookwheelv1.DrainNodeRequest{Node: "a"})
	r.wantError(err, "last active node")
	_, err = n.clusterAPI().RemoveNode(t.Context(), &hookwheelv1.RemoveNodeRequest{Node: "b"})
	r.wantError(err, "not_found")
	for count, want := range map[int32]string{0: "at least 1", 254: "the limit is 256"} {
		_, err = n.clusterAPI().AddPartitions(t.Context(), &hookwheelv1.AddPartitionsRequest{Count: count})
		r.wantError(err, want)
	}
	_, err = n.clusterAPI().AddPartitions(t.Context(), &hookwheelv1.AddPartitionsRequest{Count: 1})
	r.must(err)
	if status := n.settle(1); len(status.Partitions) != 4 {
		t.Fatalf("want 4 partitions: %v", status)
	}
}

func TestBothPortsServeTLS(t *testing.T) {
	r := newRig(t)
	n := r.lone()
	pair, roots := r.selfSigned()
	n.config.DataTLS, n.config.ControlTLS = pair, pair
	r.start(n)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	for url, protocol := range map[string]string{n.cluster.PublicURL(): "HTTP/1.1", "https://" + n.ControlAddr(): "HTTP/2.0"} {
		response, err := (&http.Client{Transport: transport}).Get(url + "/readyz")
		r.must(err)
		response.Body.Close()
		if response.StatusCode != http.StatusOK || response.Proto != protocol || response.TLS == nil {
			t.Errorf("%s: %s over %s, want 200 over %s and TLS", url, response.Status, response.Proto, protocol)
		}
	}
}

func (r *rig) selfSigned() (KeyPair, *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.must(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	r.must(err)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	r.must(err)
	dir := r.t.TempDir()
	pair := KeyPair{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	certificatePEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	r.must(os.WriteFile(pair.CertFile, certificatePEM, 0o600))
	r.must(os.WriteFile(pair.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificatePEM)
	return pair, roots
}
