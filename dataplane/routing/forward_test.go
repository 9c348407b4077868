package routing

import (
	"slices"
	"strings"
	"testing"
)

func TestHeadersFromProxiesAreSentOnlyIfNamed(t *testing.T) {
	block := func(names string) string { return strings.Join(strings.Fields(names), ": 1\r\n") + ": 1\r\n" }
	proxies := block(`Forwarded via CDN-Loop X-Forwarded-For x-forwarded-host X_Forwarded_Proto X-Real-IP CF-Connecting-IP cf-ray CF-Worker
		True-Client-IP X-Amzn-Trace-Id X-Amz-Cf-Id CloudFront-Viewer-Country X-Azure-RequestChain Fastly-FF Fly-Client-IP X-Vercel-Id
		X-Envoy-Original-Path X-Original-URL X-ARR-ClientCert Ssl-Client-Verify CF-Hmac X-Forwarded-` + strings.Repeat("x", 100))
	providers := block(`Content-Type User-Agent X-Request-Id traceparent CF-Webhook-Auth CF-Signature X-Vercel-Signature X-Amz-Sns-Message-Type
		X-Amz-Date X-Goog-Channel-Id X-Netlify-Event X-Shopify-Topic Viable CF X-Forwarder Fly-Signature`)
	for _, c := range []struct {
		channel *Channel
		want    string
	}{
		{nil, providers},
		{channelWith(t, `"name": "plain"`), providers},
		{channelWith(t, `"forward_headers": ["X-FORWARDED-FOR", "cf-ray"]`), block("X-Forwarded-For cf-ray") + providers},
		{channelWith(t, `"verification": {"provider": "hmac", "header": "cf-hmac", "secrets": ["a secret of some length"]}`), block("CF-Hmac") + providers},
	} {
		stored := []byte(proxies + providers)
		if got := c.channel.HeadersToSend(stored, new([]byte)); string(got) != c.want || string(stored) != proxies+providers {
			t.Errorf("sends\n%s\nwant\n%s", got, c.want)
		}
	}

	channel, stored, scratch := channelWith(t, `"name": "plain"`), []byte(proxies+providers), new([]byte)
	if allocations := testing.AllocsPerRun(10, func() { channel.HeadersToSend(stored, scratch) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestAChannelThatListsTraceLoadsButCannotBeSaved(t *testing.T) {
	const fields = `"methods": ["POST", "trace"]`
	source, project := channelSource(t, 2, fields), projectSource(t, `"name": "default"`)
	if err := CheckChannel(source, project); err == nil || !strings.Contains(err.Error(), "methods[1]") || !strings.Contains(err.Error(), "echo") {
		t.Errorf("saving gives %v", err)
	}
	if err := CheckChannelHeaders(source, project); err != nil {
		t.Errorf("it would block a change of the header prefix: %v", err)
	}
	if got := channelWith(t, fields).Methods; !slices.Contains(got, "POST") {
		t.Errorf("loaded with the methods %q", got)
	}
}
