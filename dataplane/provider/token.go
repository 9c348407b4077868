package provider

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/tidwall/gjson"
)

// holder returns the key that is this digest, or nil.
func (v *Verifier) holder(digest [sha256.Size]byte) *key {
	for _, k := range v.keys {
		if subtle.ConstantTimeCompare(k.material, digest[:]) == 1 {
			return k
		}
	}
	return nil
}

// sharedToken is the secret itself, in the preset's credential header.
type sharedToken struct{}

func (sharedToken) prove(v *Verifier, r *Request) (proof, *Failure) {
	if r.Credential == [sha256.Size]byte{} {
		return proof{}, missing(v.credential)
	}
	if k := v.holder(r.Credential); k != nil {
		return proof{key: k}, nil
	}
	return proof{}, wrongSecret("%s matches no secret", v.credential)
}

// clientState is the secret itself, in each notification of a Microsoft Graph request.
type clientState struct{}

func (clientState) prove(v *Verifier, r *Request) (proved proof, failure *Failure) {
	if notifications := gjson.GetBytes(r.Body, "value"); notifications.IsArray() {
		for _, notification := range notifications.ForEach {
			if proved.key = v.holder(sha256.Sum256([]byte(notification.Get("clientState").Str))); proved.key == nil {
				return proof{}, wrongSecret("the clientState of a notification is missing or matches no secret")
			}
		}
	}
	if proved.key == nil {
		return proof{}, malformed("the body has no notifications in a list named value")
	}
	return proved, nil
}
