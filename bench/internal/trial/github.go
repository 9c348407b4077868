package trial

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"github.com/valyala/fasthttp"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// GitHubVerification is a channel's setting for the requests of Target.AsGitHub.
func GitHubVerification() *hookwheelv1.Verification {
	return &hookwheelv1.Verification{Provider: new("github"), Secrets: []string{Secret}}
}

// AsGitHub has each request signed and keyed as GitHub does it.
func (t Target) AsGitHub() Target {
	t.KeyHeader, t.Headers = "X-GitHub-Delivery", append([][2]string{{"X-GitHub-Event", "push"}}, t.Headers...)
	t.Sign = func(header *fasthttp.RequestHeader, body []byte) {
		mac := hmac.New(sha256.New, []byte(Secret))
		mac.Write(body)
		header.SetBytesV("X-Hub-Signature-256", hex.AppendEncode([]byte("sha256="), mac.Sum(nil)))
	}
	return t
}
