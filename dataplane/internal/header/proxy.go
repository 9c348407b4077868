package header

import "bytes"

// IsFromProxy reports whether a header is one that proxies, load balancers and CDNs add to describe
// a request's way to Hookwheel. The recipient's own proxy may refuse such a header as a loop, or
// obey it as if it had set it.
//
// An underscore counts as a hyphen, since many servers read the two alike.
func IsFromProxy(name []byte) bool {
	var buffer [64]byte
	key := appendLower(buffer[:0], name[:min(len(name), len(buffer))])
	for i, c := range key {
		if c == '_' {
			key[i] = '-'
		}
	}
	switch string(key) {
	case "forwarded", "via", "cdn-loop", "forwarded-for", "x-forwarded", "x-real-ip", "x-real-port",
		"client-ip", "x-client-ip", "x-client-port", "true-client-ip", "x-cluster-client-ip",
		"x-scheme", "x-url-scheme", "front-end-https", "x-request-start", "x-queue-start",
		"x-original-url", "x-original-uri", "x-original-host", "x-original-method", "x-original-for",
		"x-original-proto", "x-original-forwarded-for", "x-original-forwarded-host", "x-rewrite-url",
		"client-cert", "client-cert-chain", "x-varnish", "x-timer",
		"x-amz-cf-id", "x-amzn-trace-id", "x-cloud-trace-context",
		"x-azure-clientip", "x-azure-socketip", "x-azure-ref", "x-azure-requestchain", "x-azure-fdid",
		"x-azure-ja4-fingerprint", "x-appgw-trace-id",
		"fastly-client", "fastly-client-ip", "fastly-ff", "fastly-ssl", "fastly-orig-accept-encoding",
		"akamai-origin-hop", "x-akamai-edgescape", "x-akamai-config-log-detail",
		"fly-client-ip", "fly-region", "fly-request-id", "do-connecting-ip",
		"x-vercel-id", "x-vercel-forwarded-for", "x-vercel-deployment-url", "x-vercel-proxied-for",
		"x-nf-client-connection-ip", "x-nf-request-id":
		return true
	}
	// The prefixes that vendors also use for their own webhooks, such as X-Amz- and X-Vercel-, are not here.
	first, rest, _ := bytes.Cut(key, []byte("-"))
	switch string(first) {
	case "x":
		return hasAnyPrefix(rest, "forwarded-", "envoy-", "arr-", "fd-", "amzn-mtls-", "amzn-tls-", "amzn-oidc-", "vercel-ip-", "vercel-proxy-")
	case "cf":
		// Cloudflare sends the secret of its own notifications in CF-Webhook-Auth.
		return len(rest) > 0 && !hasAnyPrefix(rest, "webhook-") && !bytes.Contains(rest, []byte("signature"))
	case "cloudfront":
		return len(rest) > 0
	case "fly":
		return hasAnyPrefix(rest, "forwarded-")
	case "ssl":
		return hasAnyPrefix(rest, "client-")
	}
	return false
}

func hasAnyPrefix(text []byte, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix {
			return true
		}
	}
	return false
}
