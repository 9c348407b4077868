package catalog

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestAStoredMistakeGoesOnWorkingAndBlocksNoEdit(t *testing.T) {
	const secret = "a-secret-with-a-newline\n"
	f := newFixture(t)
	f.change(addEndpoint("e"))
	f.change(func(s *Scope) error {
		endpoint, err := s.Endpoint("e")
		if err != nil {
			return err
		}
		endpoint.Secrets, endpoint.Settings.Headers = []*record.Secret{{Text: secret}}, map[string]string{"X-Key": "${KEY}"}
		endpoint.Settings.Transform = new("function transform(e){return e}" + strings.Repeat(`/\p{RGI_Emoji}/v;`, 800))
		return s.save(endpoint, endpoint.Settings, "endpoint.update", nil)
	})
	f.change(editEndpoint("e", &hookwheelv1.Endpoint{Secret: new(secret), MaxConcurrency: new(int32(2))}))
	if endpoint := f.routedEndpoint("e"); endpoint.Fault != nil || endpoint.MaxConcurrency != 2 {
		t.Errorf("the endpoint has the fault %v and a concurrency of %d", endpoint.Fault, endpoint.MaxConcurrency)
	}
}

func TestKeysThatAreSlowToLoadAreRefused(t *testing.T) {
	encode := func(der []byte, err error) string {
		must(t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	}
	sound, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	for _, key := range []string{encode(x509.MarshalPKCS8PrivateKey(sound)), encode(x509.MarshalPKCS1PrivateKey(sound), nil)} {
		must(t, checkKeySize(key))
	}

	f := newFixture(t)
	f.change(addEndpoint("e"))
	small, large := big.NewInt(3), new(big.Int).Lsh(big.NewInt(1), maxKeyBits)
	for want, numbers := range map[string][]*big.Int{
		"lacks some of its values": {new(big.Int), small, small, small, small, small},
		"of more than 16384 bits":  {new(big.Int), large, small, small, large, small, small, small, small},
	} {
		err := f.try(editEndpoint("e", &hookwheelv1.Endpoint{Tls: &hookwheelv1.Tls{ClientKey: new(encode(asn1.Marshal(numbers)))}}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
