package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

// stubResolver answers from its table. Nothing in these tests connects or asks real DNS.
type stubResolver map[string]string

func (r stubResolver) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	text, found := r[host]
	if !found {
		return nil, errors.New("no such host")
	}
	var addrs []netip.Addr
	for field := range strings.FieldsSeq(text) {
		addrs = append(addrs, netip.MustParseAddr(field))
	}
	return addrs, nil
}

func newTestPolicy(t *testing.T, allowHTTP bool, networks, hosts string) *Policy {
	t.Helper()
	policy, err := NewPolicy(allowHTTP, strings.Fields(networks), strings.Fields(hosts), "")
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func ruleIn(t *testing.T, err error) Rule {
	t.Helper()
	if denied, ok := errors.AsType[*DeniedError](err); ok {
		return denied.Rule
	} else if err != nil {
		t.Fatal(err)
	}
	return public
}

func expectRules(t *testing.T, policy *Policy, addresses map[Rule]string) {
	t.Helper()
	for want, list := range addresses {
		for text := range strings.FieldsSeq(list) {
			err := NewGuard().CheckAddr(policy, Destination{Host: "hooks.test", Port: 443}, netip.MustParseAddr(text))
			if got := ruleIn(t, err); got != want {
				t.Errorf("%s: rule %q, want %q", text, got, want)
			}
		}
	}
}

const metadataInEveryForm = `169.254.169.254 169.254.170.2 169.254.170.23 169.254.42.42 169.254.0.23 168.63.129.16
	100.100.100.200 192.0.0.192 fd00:ec2::254 fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fe80::a9fe:a9fe
	fe80::a9fe:a9fe%eth0 fd00:a9fe:a9fe::1 fd00:42::42 ::ffff:a9fe:a9fe ::a9fe:a9fe ::ffff:0:a9fe:a9fe
	64:ff9b::a9fe:a9fe 64:ff9b::a83f:8110 64:ff9b:1::a9fe:a9fe 64:ff9b:1:a9fe:a9:fe00:: 2002:a9fe:a9fe::1
	2001:0:a9fe:a9fe:: 2001:0:102:304::5601:5601 fe80::5efe:a9fe:a9fe 2a00::200:5efe:a9fe:a9fe`

func TestDefaultPolicyAtRangeEdges(t *testing.T) {
	expectRules(t, nil, map[Rule]string{
		RuleLoopback:   "127.0.0.0 127.255.255.255 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1",
		RulePrivate:    "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255 fc00:: fdff:ffff::1 fec0:: feff::1 ::ffff:a00:1 64:ff9b::a00:1 2a00::5efe:a00:1",
		RuleLinkLocal:  "169.254.0.0 169.254.255.255 fe80:: febf:ffff::1 fe80::1%lo",
		RuleCarrierNAT: "100.64.0.0 100.127.255.255",
		RuleMulticast:  "224.0.0.0 239.255.255.255 ff00:: ff02::1",
		RuleReserved: `0.0.0.0 0.255.255.255 192.0.0.0 192.0.0.255 192.0.2.0 192.0.2.255 192.88.99.0 192.88.99.255
			198.18.0.0 198.19.255.255 198.51.100.0 198.51.100.255 203.0.113.0 203.0.113.255 240.0.0.0 255.255.255.255
			:: ::7f00:1 ::102:304 ::ffff:0:102:304 64:ff9b:1::102:304 100:: 100:0:0:1:: 1fff:ffff::1 2001:: 2001:2:: 2001:10::
			2001:1ff:ffff::1 2001:db8:: 2001:db8:ffff::1 2002:: 2002:102:304::1 2002:ffff::1 3fff:: 3fff:fff::1 4000:: 5f00:: fbff::1`,
		RuleMetadata: metadataInEveryForm,
		public: `1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 168.63.129.15 168.63.129.17
			169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 191.255.255.255 192.0.1.0 192.0.1.255 192.0.3.0 192.88.98.255
			192.88.100.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 198.51.99.255 198.51.101.0 203.0.112.255 203.0.114.0
			223.255.255.255 2000:: 2001:200:: 2001:db7:ffff::1 2001:db9:: 2003:: 3ffe:ffff::1 3fff:1000:: ::ffff:102:304 64:ff9b::102:304`,
	})
}

func TestAllowedNetworks(t *testing.T) {
	expectRules(t, newTestPolicy(t, false, "10.1.2.3/16 127.0.0.1 fd00::/8", ""), map[Rule]string{
		public:       "10.1.0.0 10.1.255.255 127.0.0.1 ::ffff:10.1.0.1 64:ff9b::a01:1 fd00::1",
		RulePrivate:  "10.0.255.255 10.2.0.0 fc00::1",
		RuleLoopback: "127.0.0.2 ::1",
	})
	// All of IPv6 is not a way into IPv4.
	expectRules(t, newTestPolicy(t, false, "::/0", ""), map[Rule]string{RulePrivate: "::ffff:a00:1 64:ff9b::a00:1 10.0.0.1"})
}

func TestNothingOpensMetadata(t *testing.T) {
	policy := newTestPolicy(t, true, "0.0.0.0/0 ::/0 169.254.169.254", "hooks.test metadata.google.internal")
	expectRules(t, policy, map[Rule]string{RuleMetadata: metadataInEveryForm, public: "169.254.169.253 10.0.0.1"})
	err := NewGuard().CheckURL(t.Context(), policy, "http://Metadata.Google.Internal./", stubResolver{})
	if ruleIn(t, err) != RuleMetadata {
		t.Errorf("by name: %v", err)
	}
}

func TestCheckURL(t *testing.T) {
	resolver := stubResolver{
		"public.test": "1.2.3.4", "mixed.test": "10.0.0.1 1.2.3.4", "private.test": "10.0.0.1 fd00::1", "empty.test": "",
		"a.b.svc.local": "10.0.0.2", "a.svc.local.": "10.0.0.2", "svc.local": "10.0.0.2", "notsvc.local": "10.0.0.2",
		"exact.local": "10.0.0.3", "sub.exact.local": "10.0.0.3",
	}
	policy := newTestPolicy(t, false, "", "*.SVC.local exact.local.")
	for _, c := range []struct {
		url      string
		rule     Rule
		mentions string
	}{
		{"https://public.test/x", public, ""},
		{"https://mixed.test", public, ""},
		{"https://unknown.test", public, ""},
		{"https://empty.test", public, ""},
		{"https://a.b.svc.local", public, ""},
		{"https://A.svc.local.:8443", public, ""},
		{"https://exact.local", public, ""},
		{"https://svc.local", RulePrivate, "svc.local to egress.allow_hosts"},
		{"https://notsvc.local", RulePrivate, "private"},
		{"https://sub.exact.local", RulePrivate, "private"},
		{"https://public.test@private.test", RulePrivate, "add 10.0.0.1/32 to the project's egress.allow_networks"},
		{"https://[::ffff:7f00:1]", RuleLoopback, "127.0.0.1/32"},
		{"https://１２７.0.0.1.test", public, ""},
		{"http://public.test", RulePlainHTTP, "egress.allow_http"},
		{"http://127.0.0.1", RuleLoopback, "egress.allow_networks, and set egress.allow_http"},
		{"http://169.254.169.254", RuleMetadata, "no setting allows it"},
	} {
		err := NewGuard().CheckURL(t.Context(), policy, c.url, resolver)
		if ruleIn(t, err) != c.rule || err != nil && !strings.Contains(err.Error(), c.mentions) {
			t.Errorf("%s: %v, want rule %q and %q", c.url, err, c.rule, c.mentions)
		}
	}
}

func TestResolveKeepsOnlyPermittedAddresses(t *testing.T) {
	resolver := stubResolver{"mixed.test": "10.0.0.1 ::ffff:1.2.3.4 169.254.169.254 2a00::1"}
	addrs, err := NewGuard().Resolve(t.Context(), nil, Destination{Host: "mixed.test", Port: 443, TLS: true}, resolver)
	if got := fmt.Sprint(addrs); err != nil || got != "[1.2.3.4:443 [2a00::1]:443]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestOwnPorts(t *testing.T) {
	resolver := stubResolver{"peer.test": "10.0.0.7", "alias.test": "10.0.0.7"}
	guard, policy := NewGuard(), newTestPolicy(t, true, "0.0.0.0/0 ::/0", "*.test")
	err := guard.SetOwnAddresses(t.Context(), resolver, "127.0.0.1:7871", ":7872", "peer.test:7873", "down.test:7873", "nonsense")
	if err == nil || !strings.Contains(err.Error(), "down.test") || !strings.Contains(err.Error(), "nonsense") {
		t.Errorf("unusable addresses: %v", err)
	}
	for want, hosts := range map[Rule]string{
		RuleOwnPort: `127.0.0.1:7871 127.9.9.9:7871 0.0.0.0:7871 [::1]:7871 [::]:7871 [::ffff:127.0.0.1]:7871 127.0.0.1:7872
			peer.test:7873 alias.test:7873 10.0.0.7:7873 [64:ff9b::a00:7]:7873 down.test:7873`,
		public: "127.0.0.1:7870 10.0.0.7:7871 10.0.0.8:7873 127.0.0.1:7873",
	} {
		for host := range strings.FieldsSeq(hosts) {
			if err := guard.CheckURL(t.Context(), policy, "http://"+host, resolver); ruleIn(t, err) != want {
				t.Errorf("%s: %v, want rule %q", host, err, want)
			}
		}
	}
	proxied, err := NewPolicy(false, nil, nil, "http://alias.test:7873")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := guard.ResolveProxy(t.Context(), proxied.Proxy(), resolver); ruleIn(t, err) != RuleOwnPort {
		t.Errorf("as a proxy: %v", err)
	}
}

func TestNewPolicyNamesTheSetting(t *testing.T) {
	for _, c := range []struct{ setting, networks, hosts, proxy string }{
		{setting: "allow_networks", networks: "10.0.0.0/33"},
		{setting: "allow_networks", networks: "example.test"},
		{setting: "allow_networks", networks: "::ffff:10.0.0.0/104"},
		{setting: "allow_hosts", hosts: "*"},
		{setting: "allow_hosts", hosts: "a.*.test"},
		{setting: "allow_hosts", hosts: "a.test:80"},
		{setting: "allow_hosts", hosts: "https://u:hunter2@a.test"},
		{setting: "proxy_url", proxy: "socks5://u:hunter2@a.test"},
		{setting: "proxy_url", proxy: "http://u:hunter2@a.test/path"},
		{setting: "proxy_url", proxy: "http://169.254.169.254"},
	} {
		_, err := NewPolicy(false, strings.Fields(c.networks), strings.Fields(c.hosts), c.proxy)
		if err == nil || !strings.HasPrefix(err.Error(), c.setting+": ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestPolicyKeyIsByValue(t *testing.T) {
	key := newTestPolicy(t, true, "10.0.0.0/8 fd00::/8", "a.test b.test").Key()
	if newTestPolicy(t, true, "fd00::/8 10.0.0.0/8", "B.test a.test").Key() != key || newTestPolicy(t, false, "", "").Key() != (*Policy)(nil).Key() {
		t.Error("equal policies have different keys")
	}
	for _, other := range []*Policy{
		nil,
		newTestPolicy(t, false, "10.0.0.0/8 fd00::/8", "a.test b.test"),
		newTestPolicy(t, true, "10.0.0.0/9 fd00::/8", "a.test b.test"),
		newTestPolicy(t, true, "10.0.0.0/8 fd00::/8", "a.test *.b.test"),
	} {
		if other.Key() == key {
			t.Errorf("%+v has the same key", other)
		}
	}
}
