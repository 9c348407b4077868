package e2e

import (
	"strings"
	"testing"
)

func TestACostlyTransformHarmsNoNode(t *testing.T) {
	n := startNode(t)
	event := n.send(n.channel("in"), "{}")
	source := "function transform(e){return e}" + strings.Repeat(`/\p{RGI_Emoji}/v;`, 800)
	file := writeFile(t, "version: 1\nendpoints:\n- name: b\n  cli: {}\n  transform: '"+source+"'\n")
	n.ok("endpoint create a --cli --channel in")
	for _, words := range []string{"endpoint create b --cli", "endpoint update a", "endpoint preview a " + event} {
		n.fails(1, "transform: cannot be compiled", words+" --transform", source)
	}
	for _, words := range []string{"apply -f", "apply --dry-run -f"} {
		n.fails(1, "line 5: endpoints[0].transform: cannot be compiled", words, file)
	}
	n.ok("endpoint update a --transform", "function transform(e){return e}")
}

func TestNoCommandSavesAMistakenSecret(t *testing.T) {
	n := startNode(t)
	n.ok("endpoint create a --cli")
	const oauth2 = "endpoint create b --url https://127.0.0.1/ --oauth2-token-url https://127.0.0.1/ --oauth2-client-id id"
	for value, cause := range map[string]string{"a-secret-of-16-bytes\n": "ends with a line break", "${THE_SECRET_FOR_IT}": "names a variable"} {
		for _, words := range []string{
			"endpoint create b --cli --secret", "endpoint update a --secret", "endpoint rotate-secret a --secret", "project rotate-secret default --secret",
			"channel create c --provider github --secret", "channel create c --provider meta --secret s --verify-token", oauth2 + " --oauth2-client-secret",
		} {
			n.fails(1, cause, words, value)
		}
	}
	n.fails(1, "headers.Authorization: names a variable", "endpoint update a --header", "Authorization: Bearer $TOKEN")
	n.fails(1, "headers.X-Key: names a variable", "channel create c --header", "X-Key: %API_KEY%")
	n.fails(1, "url: names a variable", "endpoint create b --url", "https://127.0.0.1/hook/${TOKEN}")

	n.ok("endpoint update a --secret-file", writeFile(t, "\uFEFF pa$$word-of-16-bytes\r\n"))
	if got := n.ok("endpoint secret a"); got != "pa$$word-of-16-bytes" {
		t.Errorf("the secret is %q", got)
	}
}
