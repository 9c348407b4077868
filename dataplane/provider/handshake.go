package provider

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// parameter returns the first value of a name in a query or form.
func parameter(query []byte, name string) (value string, found bool) {
	for pair := range bytes.SplitSeq(query, []byte("&")) {
		if key, text, _ := bytes.Cut(pair, []byte("=")); string(key) == name {
			decoded, err := url.QueryUnescape(string(text))
			return decoded, err == nil
		}
	}
	return "", false
}

func textReply(text string) *Reply {
	return &Reply{Status: http.StatusOK, ContentType: textType, Body: text}
}

func jsonReply(fields map[string]string) *Reply {
	body, _ := json.Marshal(fields) // Strings always encode.
	return &Reply{Status: http.StatusOK, ContentType: jsonType, Body: string(body)}
}

func slackCertificateCheck(_ *Verifier, r *Request) (*Reply, *Failure) {
	const formType = "application/x-www-form-urlencoded"
	// In JSON the same bytes could be part of somebody's message.
	if contentType, _ := header.Get(r.Headers, "Content-Type"); !header.Is(contentType[:min(len(contentType), len(formType))], formType) {
		return nil, nil
	}
	if value, _ := parameter(r.Body, "ssl_check"); value == "1" {
		return textReply(""), nil
	}
	return nil, nil
}

func slackChallenge(_ *key, r *Request) *Reply {
	if gjson.GetBytes(r.Body, "type").Str != "url_verification" {
		return nil
	}
	return jsonReply(map[string]string{"challenge": gjson.GetBytes(r.Body, "challenge").Str})
}

func metaSubscription(v *Verifier, r *Request) (*Reply, *Failure) {
	token, found := parameter(r.Query, "hub.verify_token")
	if !found || string(r.Method) != http.MethodGet {
		return nil, nil
	}
	var failure *Failure
	mode, _ := parameter(r.Query, "hub.mode")
	switch digest := sha256.Sum256([]byte(token)); {
	case subtle.ConstantTimeCompare(digest[:], v.verifyToken) != 1:
		failure = wrongSecret("hub.verify_token does not match the channel's verification.verify_token, or that is not set")
	case mode != "subscribe":
		failure = malformed("hub.mode is not subscribe")
	default:
		challenge, _ := parameter(r.Query, "hub.challenge")
		return textReply(challenge), nil
	}
	failure.InHandshake = true
	return nil, failure
}

// zoomValidation signs text of the sender's choice with the key that signs
// events, so it must only ever answer a request that is itself signed.
func zoomValidation(k *key, r *Request) *Reply {
	if gjson.GetBytes(r.Body, "event").Str != "endpoint.url_validation" {
		return nil
	}
	token := gjson.GetBytes(r.Body, "payload.plainToken").Str
	m := k.getMAC()
	defer k.macs.Put(m)
	m.Write([]byte(token))
	return jsonReply(map[string]string{"plainToken": token, "encryptedToken": hex.EncodeToString(m.Sum(nil))})
}

func discordPing(pingType string, pong *Reply) func(*key, *Request) *Reply {
	return func(_ *key, r *Request) *Reply {
		if gjson.GetBytes(r.Body, "type").Raw != pingType {
			return nil
		}
		return pong
	}
}

func graphValidation(_ *Verifier, r *Request) (*Reply, *Failure) {
	if token, found := parameter(r.Query, "validationToken"); found {
		return textReply(token), nil
	}
	return nil, nil
}
