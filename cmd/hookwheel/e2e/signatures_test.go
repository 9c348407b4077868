package e2e

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v85/webhook"
)

// verifyWithLibraries returns the verdicts of stripe-go and of the Standard Webhooks library.
func verifyWithLibraries(t *testing.T, request *arrival, secret string) (ours, standard error) {
	t.Helper()
	return stripe.ValidatePayload([]byte(request.body), request.header("Retryx-Signature"), secret),
		must(standardwebhooks.NewWebhook(secret))(t).Verify([]byte(request.body), request.httpHeader())
}

// Providers' samples are not ours to ship. To run this test, put some in
// shared/payloads, beside the repository.
func TestProvidersSamplesArriveIntactAndSigned(t *testing.T) {
	samples := os.DirFS(filepath.Join(repositoryRoot, "..", "shared", "payloads"))
	if _, err := fs.Stat(samples, "."); err != nil {
		t.Skipf("there are no samples: %v", err)
	}
	n := startNode(t)
	recipient, ingestURL := listen(t, always(http.StatusOK)), n.channel("in")
	n.ok("endpoint create out --channel in --standard-webhooks --url", recipient.url)
	secret, count := n.ok("endpoint secret out"), 0
	err := fs.WalkDir(samples, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		count++
		body := string(must(fs.ReadFile(samples, path))(t))
		got := recipient.await(n.send(ingestURL, body), 1)
		if err := errors.Join(verifyWithLibraries(t, got, secret)); err != nil || got.body != body {
			t.Errorf("%s: intact is %t; verifiers: %v", path, got.body == body, err)
		}
		return nil
	})
	if err != nil || count == 0 {
		t.Fatalf("sent %d samples: %v", count, err)
	}
	t.Logf("sent %d samples", count)
}

func TestLibrariesVerifyDeliveriesAcrossARotation(t *testing.T) {
	n := startNode(t)
	recipient, ingestURL := listen(t, always(http.StatusOK)), n.channel("in")
	n.ok("endpoint create out --channel in --standard-webhooks --signature-header Stripe-Signature --url", recipient.url)
	expect := func(stage string, verifies map[string]bool) {
		t.Helper()
		got := recipient.await(n.send(ingestURL, `{"é": 1}`+"\n", "Stripe-Signature: t=1,v1=stale"), 1)
		for secret, want := range verifies {
			ours, standard := verifyWithLibraries(t, got, secret)
			renamed := stripe.ValidatePayload([]byte(got.body), got.header("Stripe-Signature"), secret)
			if (ours == nil) != want || (standard == nil) != want || (renamed == nil) != want {
				t.Errorf("%s: want valid = %t; got %v, %v and %v", stage, want, ours, standard, renamed)
			}
		}
	}
	first := n.ok("endpoint secret out")
	expect("at first", map[string]bool{first: true, n.ok("project secret"): false})
	second := n.ok("endpoint rotate-secret out")
	expect("in the grace period", map[string]bool{first: true, second: true})
	n.restart()
	expect("after a restart", map[string]bool{first: true, second: true})
	third := n.ok("endpoint rotate-secret out --grace-period 0")
	expect("with no grace period", map[string]bool{first: false, second: false, third: true})
}

func TestVerifyChecksBothSchemes(t *testing.T) {
	n := startNode(t)
	recipient := listen(t, always(http.StatusOK))
	ingestURL := n.channel("in")
	n.ok("endpoint create out --channel in --standard-webhooks --url", recipient.url)
	got := recipient.await(n.send(ingestURL, "{}"), 1)
	secretFile := writeFile(t, n.ok("endpoint secret out")+"\r\n")
	n.Kill()
	for _, scheme := range [][]string{
		{"--signature", got.header("Retryx-Signature")},
		{"--signature", got.header("webhook-signature"), "--id", got.header("webhook-id"), "--timestamp", got.header("webhook-timestamp")},
	} {
		with := func(args ...string) []string { return append(args, scheme...) }
		piped := n.command("verify --body-file - --secret-file", with(secretFile)...)
		piped.Stdin = strings.NewReader("{}")
		wantLines(t, succeed(t, piped), "The signature is valid.")
		n.fails(1, "no signature matches", "verify --body [] --secret-file", with(secretFile)...)
		n.fails(1, "no signature matches", "verify --body {} --secret whsec_c29tZSBvdGhlciBzZWNyZXQh", scheme...)
		n.fails(1, "without the line break", "verify --secret-file", with(secretFile, "--body", "{}\n")...)
		n.fails(1, "--tolerance 0", "verify --body {} --tolerance 1ns --secret-file", with(secretFile)...)
	}
}
