package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v85/webhook"
)

const secret = "whsec_YSB0ZXN0IHNlY3JldCBvZiAzMCBieXRlcy4uLi4u"

var (
	body     = []byte("{\"a\":\"\xff\"}\n")
	signedAt = time.Unix(1_800_000_000, 0)
)

func TestSignerMatchesCryptoHMAC(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	var signer Signer
	for length := range MaxSecretBytes + 1 {
		key, message := make([]byte, length), make([]byte, random.Uint64()%300)
		_, _ = random.Read(key)
		_, _ = random.Read(message)
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "7.%s", message)
		want := fmt.Sprintf("t=7,v1=%x", mac.Sum(nil))
		if got := string(signer.Append(nil, []Key{NewKey(string(key))}, 7, message)); got != want {
			t.Fatalf("key of %d bytes: got %s, want %s", length, got, want)
		}
	}
}

func TestVerifyAcceptsTheOfficialLibraries(t *testing.T) {
	signed := stripe.GenerateTestSignedPayload(&stripe.UnsignedPayload{Payload: body, Secret: secret, Timestamp: signedAt})
	if err := Verify(signed.Header, body, secret, signedAt, DefaultTolerance); err != nil {
		t.Errorf("Stripe: %v", err)
	}
	library, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	value, err := library.Sign("evt_1", signedAt, body)
	if err != nil {
		t.Fatal(err)
	}
	if err := VerifyStandard("evt_1", "1800000000", value, body, secret, signedAt, DefaultTolerance); err != nil {
		t.Errorf("Standard Webhooks: %v", err)
	}
}

func sign(t testing.TB, secrets ...string) (own, standard string) {
	var keys, standardKeys []Key
	for _, text := range secrets {
		key, err := NewStandardKey(text)
		if err != nil {
			t.Fatal(err)
		}
		keys, standardKeys = append(keys, NewKey(text)), append(standardKeys, key)
	}
	var signer Signer
	return string(signer.Append(nil, keys, signedAt.Unix(), body)),
		string(signer.AppendStandard(nil, standardKeys, []byte("evt_1"), signedAt.Unix(), body))
}

func TestVerify(t *testing.T) {
	own, standard := sign(t, GenerateSecret(), secret)
	for _, c := range []struct {
		name, secret   string
		body           []byte
		age, tolerance time.Duration
		want           error
	}{
		{"second signature", secret, body, 0, time.Minute, nil},
		{"at the tolerance", secret, body, time.Minute, time.Minute, nil},
		{"old", secret, body, time.Minute + time.Second, time.Minute, ErrStale},
		{"from the future", secret, body, -time.Minute - time.Second, time.Minute, ErrStale},
		{"any time", secret, body, 1000 * time.Hour, 0, nil},
		{"other body", secret, body[1:], 0, time.Minute, ErrMismatch},
		{"other secret, and old", GenerateSecret(), body, time.Hour, time.Minute, ErrMismatch},
	} {
		now := signedAt.Add(c.age)
		if err := Verify(own, c.body, c.secret, now, c.tolerance); !errors.Is(err, c.want) {
			t.Errorf("%s: Verify = %v, want %v", c.name, err, c.want)
		}
		if err := VerifyStandard("evt_1", "1800000000", standard, c.body, c.secret, now, c.tolerance); !errors.Is(err, c.want) {
			t.Errorf("%s: VerifyStandard = %v, want %v", c.name, err, c.want)
		}
	}
	for value, want := range map[string]error{
		"": ErrMalformed, "t=1": ErrMalformed, "v1=00": ErrMalformed, "t=-1,v1=00": ErrMalformed, own + ",t=1": ErrMalformed,
		strings.ReplaceAll(own, "v1", "v0"): ErrMalformed, "t=1800000000,v1=": ErrMismatch, own[:len(own)-2]: ErrMismatch,
		strings.Replace(own, "t=18", "t=19", 1): ErrMismatch,
	} {
		if err := Verify(value, body, secret, signedAt, 0); !errors.Is(err, want) {
			t.Errorf("Verify(%q) = %v, want %v", value, err, want)
		}
	}
	if err := VerifyStandard("evt_2", "1800000000", standard, body, secret, signedAt, 0); !errors.Is(err, ErrMismatch) {
		t.Errorf("another id: %v", err)
	}
}

func TestSecrets(t *testing.T) {
	generated := GenerateSecret()
	if generated == GenerateSecret() {
		t.Error("the same secret was generated twice")
	}
	for _, c := range []struct {
		text            string
		valid, standard bool
	}{
		{generated, true, true},
		{strings.Repeat("x", 15), false, false},
		{strings.Repeat("x", 16), true, false},
		{strings.Repeat("x", 256), true, false},
		{strings.Repeat("x", 257), false, false},
		{strings.Repeat("\xff", 20), false, false},
		{"whsec_not base64 at all", true, false},
	} {
		_, standard := NewStandardKey(c.text)
		if own := CheckSecret(c.text); (own == nil) != c.valid || (standard == nil) != c.standard {
			t.Errorf("%.20q (%d bytes): %v; for Standard Webhooks: %v", c.text, len(c.text), own, standard)
		}
	}
}

// Whatever is done to a header, it verifies only while it contains the true signature and time.
func FuzzVerify(f *testing.F) {
	own, standard := sign(f, secret)
	timestamp := strconv.FormatInt(signedAt.Unix(), 10)
	for _, seed := range []string{own, standard, own + ",v1=zz", "v1a,AAAA " + standard, "t=,v1=,=,", "t=99999999999999999999,v1=00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		_, mac, _ := strings.Cut(own, "v1=")
		if Verify(value, body, secret, signedAt, 0) == nil && (!strings.Contains(strings.ToLower(value), mac) || !strings.Contains(value, "t="+timestamp)) {
			t.Errorf("Verify accepted %q", value)
		}
		// The last base64 digit has spare bits.
		if VerifyStandard("evt_1", timestamp, value, body, secret, signedAt, 0) == nil && !strings.Contains(value, standard[:len(standard)-2]) {
			t.Errorf("VerifyStandard accepted %q", value)
		}
	})
}
