package api

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
)

func newCertificate(t *testing.T) (certificate, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// addCredentials puts "hidden" into every kind of credential, on the project,
// the channel c and the endpoint e. It returns the answers.
func (f *fixture) addCredentials() []answer {
	certificate, key := newCertificate(f.t)
	return []answer{
		f.ok("ProjectService/UpdateProject", `{"project": {"egress": {"proxy_url": "http://u:hidden@proxy.test:3128"}, "retry": {"max_attempts": 3}}}`),
		f.ok("ChannelService/CreateChannel", `{"channel": {"name": "c", "headers": {"X-Api-Key": "hidden", "X-Region": "eu"},
			"retry": {"preset": "RETRY_PRESET_LADDER"}, "dedupe": {"header": "X-Id"}, "response": {"status_code": 202}}}`),
		f.ok("EndpointService/CreateEndpoint", `{"endpoint": {"name": "e", "channels": ["c"], "secret": "hidden-signing-secret",
			"url": "https://public.test/in?token=hidden&x=1", "headers": {"Cookie": "hidden"}, "retry": {"schedule": ["1s"]},
			"oauth2": {"token_url": "https://public.test/token?api_key=hidden", "client_id": "id", "client_secret": "hidden"},
			"tls": {"client_certificate": %q, "client_key": %q}}}`, certificate, key),
	}
}

func TestAnswersContainNoCredential(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	answers := f.addCredentials()
	ingestURL := answers[1].text("channel.ingest_url")
	token, ok := strings.CutPrefix(ingestURL, publicURL+"/in/")
	if !ok || f.config.Table.ChannelByToken([]byte(token)) == nil {
		t.Fatalf("ingest_url = %q", ingestURL)
	}
	v := f.newKey("", `"name": "v", "role": "ROLE_VIEWER"`)
	for method, request := range map[string]string{
		"ProjectService/GetProject": `{}`, "ProjectService/ListProjects": `{}`,
		"ChannelService/GetChannel": `{"id": "c"}`, "ChannelService/ListChannels": `{}`,
		"EndpointService/GetEndpoint": `{"id": "e"}`, "EndpointService/ListEndpoints": `{}`,
	} {
		seen := v.ok(method, "%s", request)
		if strings.Contains(string(seen), token) {
			t.Errorf("%s shows a viewer the ingest URL", method)
		}
		answers = append(answers, seen, f.ok(method, "%s", request))
	}
	for _, got := range append(answers, f.ok("EndpointService/PauseEndpoint", `{"id": "e"}`)) {
		if strings.Contains(string(got), "hidden") || strings.Contains(string(got), "PRIVATE KEY") {
			t.Errorf("a credential shows in %s", got)
		}
	}
	f.expect(answers[1], "channel.headers", `{"X-Api-Key":"***","X-Region":"eu"}`)
}

func TestWhatWasReadCanBeSentBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addCredentials()
	for _, object := range []struct{ kind, id string }{{"Project", "default"}, {"Channel", "c"}, {"Channel", "system"}, {"Endpoint", "e"}} {
		field, update := strings.ToLower(object.kind), object.kind+"Service/Update"+object.kind
		read := f.ok(object.kind+"Service/Get"+object.kind, `{"id": %q}`, object.id).at(field)
		if after := f.ok(update, `{"id": %q, %q: %s}`, object.id, field, read).at(field); after != read {
			t.Errorf("sent %s\n got %s", read, after)
		}
		edited := strings.Replace(string(read), `"labels":{}`, `"labels":{"team":"a"}`, 1)
		f.expect(f.ok(update, `{"id": %q, %q: %s}`, object.id, field, edited), field+".labels.team", "a")
	}
	must(t, f.config.Catalog.View(func(tx *catalog.Tx) error {
		found := 0
		for key, value := range tx.Scan("object/") {
			found += strings.Count(string(value), "hidden") + strings.Count(string(value), "BEGIN PRIVATE KEY")
			if strings.Contains(string(value), "***") {
				t.Errorf("a mask was stored in %s", key)
			}
		}
		if found != 8 {
			t.Errorf("%d credentials are stored, want 8", found)
		}
		return nil
	}))
}

func TestMaskIsNeverSavedOrMoved(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addCredentials()
	certificate, key := newCertificate(t)
	const update = "EndpointService/UpdateEndpoint"
	f.refused("invalid_argument: url: ***", update, `{"id": "e", "endpoint": {"url": "https://elsewhere.test/in?token=***&x=1"}}`)
	f.refused("invalid_argument: url: ***", update, `{"id": "e", "endpoint": {"url": "https://***@public.test/in"}}`)
	f.refused("invalid_argument: headers[X-Token]", update, `{"id": "e", "endpoint": {"headers": {"X-Token": "***"}}}`)
	f.refused("invalid_argument: only in client_key", update, `{"id": "e", "endpoint": {"tls": {"client_certificate": %q, "client_key": %q}}}`, certificate+key, key)
	f.refused("invalid_argument: oauth2.client_secret", "EndpointService/CreateEndpoint", `{"endpoint": {"name": "copy", "url": "https://public.test",
		"oauth2": {"token_url": "https://public.test", "client_id": "id", "client_secret": "***"}}}`)
}

func TestSecrets(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addEndpoint("default")
	for _, kind := range []string{"Project", "Endpoint"} {
		get, rotate := kind+"Service/Get"+kind+"Secret", kind+"Service/Rotate"+kind+"Secret"
		first := f.ok(get, `{"id": "default"}`).text("secret")
		rotated := f.ok(rotate, `{"id": "default"}`)
		if second := rotated.text("secret"); second == first || !strings.HasPrefix(first, "whsec_") || !strings.HasPrefix(second, "whsec_") {
			t.Errorf("%s: secrets %q, then %q", kind, first, second)
		}
		f.expect(rotated, "previous_expire_time", "2030-01-02T00:00:00Z")
		f.expect(f.ok(rotate, `{"id": "default", "secret": "sixteen-bytes-ok", "grace_period": "60s"}`), "previous_expire_time", "2030-01-01T00:01:00Z")
		f.refused("invalid_argument: secret", rotate, `{"id": "default", "secret": "short"}`)
		f.refused("invalid_argument: grace_period", rotate, `{"id": "default", "grace_period": "-1s"}`)
		f.expect(f.ok(get, `{"id": "default"}`), "secret", "sixteen-bytes-ok")
	}

	const update = "EndpointService/UpdateEndpoint"
	f.refused("invalid_argument: whsec_", update, `{"id": "default", "endpoint": {"standard_webhooks": {"enabled": true}}}`)
	f.refused("invalid_argument: secret", update, `{"id": "default", "endpoint": {"secret": ""}}`)
	f.ok("EndpointService/RotateEndpointSecret", `{"id": "default"}`)
	f.ok(update, `{"id": "default", "endpoint": {"standard_webhooks": {"enabled": true}}}`)
	f.refused("invalid_argument: whsec_", "EndpointService/RotateEndpointSecret", `{"id": "default", "secret": "sixteen-bytes-ok"}`)
}

func TestRotateChannelToken(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	opens := func(channel answer) bool {
		return f.config.Table.ChannelByToken([]byte(strings.TrimPrefix(channel.text("ingest_url"), publicURL+"/in/"))) != nil
	}
	before := f.addChannel("c")
	after := f.ok("ChannelService/RotateChannelToken", `{"id": "c"}`).at("channel")
	if opens(before) || !opens(after) {
		t.Errorf("the old URL works: %v; the new one: %v", opens(before), opens(after))
	}
	f.expect(f.ok("ChannelService/UpdateChannel", `{"id": "c", "channel": {"publish_only": true}}`), "channel.ingest_url", "")
}
