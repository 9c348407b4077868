package egress

import (
	"net/netip"
	"slices"
)

// Rule names a kind of destination that is refused.
type Rule string

// These are the rules. No policy can lift RuleMetadata or RuleOwnPort.
const (
	RulePlainHTTP  Rule = "plain HTTP"
	RuleLoopback   Rule = "loopback"
	RulePrivate    Rule = "private"
	RuleLinkLocal  Rule = "link-local"
	RuleCarrierNAT Rule = "carrier-grade NAT"
	RuleMulticast  Rule = "multicast"
	RuleReserved   Rule = "reserved"
	RuleMetadata   Rule = "cloud metadata"
	RuleOwnPort    Rule = "own port"
)

// public is the absence of a rule.
const public Rule = ""

type addressRange struct {
	network netip.Prefix
	rule    Rule
}

// The first range that contains an address decides. They follow IANA's special-purpose registries.
var addressRanges = []addressRange{
	{netip.MustParsePrefix("127.0.0.0/8"), RuleLoopback},
	{netip.MustParsePrefix("10.0.0.0/8"), RulePrivate},
	{netip.MustParsePrefix("172.16.0.0/12"), RulePrivate},
	{netip.MustParsePrefix("192.168.0.0/16"), RulePrivate},
	{netip.MustParsePrefix("169.254.0.0/16"), RuleLinkLocal},
	{netip.MustParsePrefix("100.64.0.0/10"), RuleCarrierNAT},
	{netip.MustParsePrefix("224.0.0.0/4"), RuleMulticast},
	{netip.MustParsePrefix("0.0.0.0/8"), RuleReserved},
	{netip.MustParsePrefix("192.0.0.0/24"), RuleReserved}, // Whole: its anycast addresses reach the nearest router.
	{netip.MustParsePrefix("192.0.2.0/24"), RuleReserved},
	{netip.MustParsePrefix("192.88.99.0/24"), RuleReserved},
	{netip.MustParsePrefix("198.18.0.0/15"), RuleReserved},
	{netip.MustParsePrefix("198.51.100.0/24"), RuleReserved},
	{netip.MustParsePrefix("203.0.113.0/24"), RuleReserved},
	{netip.MustParsePrefix("240.0.0.0/4"), RuleReserved},
	{netip.MustParsePrefix("0.0.0.0/0"), public},

	{netip.MustParsePrefix("::1/128"), RuleLoopback},
	{netip.MustParsePrefix("fc00::/7"), RulePrivate},
	{netip.MustParsePrefix("fec0::/10"), RulePrivate},
	{netip.MustParsePrefix("fe80::/10"), RuleLinkLocal},
	{netip.MustParsePrefix("ff00::/8"), RuleMulticast},
	{netip.MustParsePrefix("2001::/23"), RuleReserved}, // Whole, as above; it includes Teredo.
	{netip.MustParsePrefix("2001:db8::/32"), RuleReserved},
	{netip.MustParsePrefix("2002::/16"), RuleReserved},
	{netip.MustParsePrefix("3fff::/20"), RuleReserved},
	{netip.MustParsePrefix("2000::/3"), public},
}

var metadataAddresses = []netip.Addr{
	netip.MustParseAddr("169.254.169.254"),    // Most clouds
	netip.MustParseAddr("169.254.170.2"),      // AWS ECS
	netip.MustParseAddr("169.254.170.23"),     // AWS EKS
	netip.MustParseAddr("169.254.42.42"),      // Scaleway
	netip.MustParseAddr("169.254.0.23"),       // Tencent
	netip.MustParseAddr("168.63.129.16"),      // Azure, in public space
	netip.MustParseAddr("100.100.100.200"),    // Alibaba
	netip.MustParseAddr("192.0.0.192"),        // Oracle Classic
	netip.MustParseAddr("fd00:ec2::254"),      // AWS
	netip.MustParseAddr("fd00:ec2::23"),       // AWS EKS
	netip.MustParseAddr("fd20:ce::254"),       // Google
	netip.MustParseAddr("fd00:c1::a9fe:a9fe"), // Oracle
	netip.MustParseAddr("fe80::a9fe:a9fe"),    // OpenStack, Hetzner
	netip.MustParseAddr("fd00:a9fe:a9fe::1"),  // Akamai
	netip.MustParseAddr("fd00:42::42"),        // Scaleway
}

var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	compatible = netip.MustParsePrefix("::/96")
	translated = netip.MustParsePrefix("::ffff:0:0:0/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	teredo     = netip.MustParsePrefix("2001::/32")
)

// canonical removes an address's IPv4 mapping and zone. With either, no prefix would contain it.
func canonical(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

func ruleOf(addr netip.Addr) Rule {
	for _, r := range addressRanges {
		if r.network.Contains(addr) {
			return r.rule
		}
	}
	return RuleReserved
}

func isMetadataName(name string) bool {
	return name == "metadata.google.internal" || name == "data-server"
}

func isMetadata(addr netip.Addr) bool {
	var buffer [maxForms]netip.Addr
	return slices.ContainsFunc(appendForms(buffer[:0], addr), func(form netip.Addr) bool {
		return slices.Contains(metadataAddresses, form)
	})
}

const maxForms = 6

// appendForms adds addr itself, then each IPv4 address that a packet sent to it may reach.
func appendForms(dst []netip.Addr, addr netip.Addr) []netip.Addr {
	addr = canonical(addr)
	dst = append(dst, addr)
	if !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified() {
		return dst
	}
	b := addr.As16()
	v4 := func(i, j, k, l int) netip.Addr { return netip.AddrFrom4([4]byte{b[i], b[j], b[k], b[l]}) }
	last := v4(12, 13, 14, 15)
	switch {
	case nat64.Contains(addr), compatible.Contains(addr), translated.Contains(addr):
		return append(dst, last)
	case localNAT64.Contains(addr): // The operator's prefix may be a /96, /64, /56 or /48.
		return append(dst, last, v4(9, 10, 11, 12), v4(7, 9, 10, 11), v4(6, 7, 9, 10))
	case sixToFour.Contains(addr):
		dst = append(dst, v4(2, 3, 4, 5))
	case teredo.Contains(addr):
		dst = append(dst, v4(4, 5, 6, 7), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}))
	}
	if isatap := b[8]&^0x03 == 0 && b[9] == 0 && b[10] == 0x5e && b[11] == 0xfe; isatap {
		dst = append(dst, last)
	}
	return dst
}

// refusedForm returns the form of addr that the policy's networks leave refused, and the rule.
func (p *Policy) refusedForm(addr netip.Addr) (netip.Addr, Rule) {
	var buffer [maxForms]netip.Addr
	forms := appendForms(buffer[:0], addr)
	if nat64.Contains(forms[0]) {
		// This is how IPv6-only hosts reach all of IPv4, so only the address inside counts.
		forms = forms[1:]
	} else if ruleOf(forms[0]) != public && p.allowsNetwork(forms[0]) {
		return netip.Addr{}, public
	}
	for _, form := range forms {
		if rule := ruleOf(form); rule != public && !p.allowsNetwork(form) {
			return form, rule
		}
	}
	return netip.Addr{}, public
}
