package provider

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// maxFormBytes bounds the work that an unverified sender can cause, since a form is hashed once for
// each possible URL.
const maxFormBytes = 1 << 20

// signedURL is Twilio's HMAC of the URL that it called and the fields of the form.
type signedURL struct{}

func (signedURL) verify(v *Verifier, r *Request) (match, *Failure) {
	const name = "X-Twilio-Signature"
	signature, failure := requireHeader(r.Headers, name)
	if failure != nil {
		return match{}, failure
	}
	fields, failure := signedFields(r)
	if failure != nil {
		return match{}, failure
	}
	target := slices.Concat(r.Mount, r.SubPath)
	if len(r.Query) > 0 {
		target = append(append(target, '?'), r.Query...)
	}
	for _, base := range v.bases(r) {
		for _, k := range v.keys {
			if k.signs(signature, []byte(base), target, fields) {
				return match{key: k}, nil
			}
		}
	}
	return match{}, wrongSecret("%s matches no secret: the auth token is wrong, or a proxy changed the URL and verification.public_url must give it", name)
}

func (k *key) signs(signature []byte, parts ...[]byte) bool {
	m := k.getMAC()
	defer k.macs.Put(m)
	for _, part := range parts {
		m.Write(part)
	}
	return m.equals(m.Sum(m.sum[:0]), signature, base64.StdEncoding.AppendDecode)
}

// signedFields returns what is signed after the URL. Unless the URL has the
// body's hash, the body is read as a form whatever its type, so none goes unsigned.
func signedFields(r *Request) (signed []byte, failure *Failure) {
	if claimed, found := parameter(r.Query, "bodySHA256"); found {
		if sum := sha256.Sum256(r.Body); !strings.EqualFold(claimed, hex.EncodeToString(sum[:])) {
			return nil, wrongSecret("the body does not match bodySHA256 in the URL: it was changed on its way")
		}
		return nil, nil
	}
	if len(r.Body) > maxFormBytes {
		return nil, malformed("a form from Twilio may have at most %d bytes", maxFormBytes)
	}
	form, err := url.ParseQuery(string(r.Body))
	if err != nil {
		return nil, malformed("the body is not a form, and the URL has no bodySHA256")
	}
	for _, name := range slices.Sorted(maps.Keys(form)) {
		slices.Sort(form[name])
		for _, value := range slices.Compact(form[name]) {
			signed = append(append(signed, name...), value...)
		}
	}
	return signed, nil
}

// bases lists what the URL may have been, up to its path. A sender can name any
// host, but gains nothing by it: the signed path contains the channel's own token.
func (v *Verifier) bases(r *Request) (bases []string) {
	if v.publicURL != "" {
		return appendWithPorts(nil, v.publicURL)
	}
	if r.PublicURL != "" {
		bases = appendWithPorts(bases, r.PublicURL)
	}
	forwarded, _ := header.Get(r.Headers, "X-Forwarded-Host")
	forwarded, _, _ = bytes.Cut(forwarded, []byte(","))
	for _, host := range [][]byte{forwarded, r.Host} {
		if len(host) > 0 && !bytes.ContainsAny(host, "/?#") {
			bases = appendWithPorts(appendWithPorts(bases, "https://"+string(host)), "http://"+string(host))
		}
	}
	return bases
}

// appendWithPorts adds a URL both with and without its port, since Twilio signs either.
func appendWithPorts(bases []string, base string) []string {
	other, err := url.Parse(base)
	if err != nil {
		return bases
	}
	switch port := other.Port(); {
	case port != "":
		other.Host = strings.TrimSuffix(other.Host, ":"+port)
	case other.Scheme == "https":
		other.Host += ":443"
	default:
		other.Host += ":80"
	}
	return append(bases, base, other.String())
}
