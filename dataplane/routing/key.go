package routing

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"time"
	"unsafe"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Why [Table.Authenticate] refuses a token.
var (
	ErrUnknownKey = errors.New("the API key is not valid")
	ErrExpiredKey = errors.New("the API key has expired")
)

// maxChannels bounds the channels of one key or endpoint.
const maxChannels = 10_000

// KeySource is a saved key: its API message and what the API hides.
type KeySource struct {
	ID, Project ids.ID
	Message     *hookwheelv1.Key
	Hash        [sha256.Size]byte // of its token, by HashToken
}

// Key is an API key. Package authz says what it may do.
type Key struct {
	ID, Project ids.ID
	Name        string
	Role        hookwheelv1.Role
	// Channels are the only ones that it reaches, in order. Empty means all.
	Channels []ids.ID
	// Expires is zero if it never does.
	Expires time.Time

	hash [sha256.Size]byte
}

// HashToken returns what is stored of an API key's token.
func HashToken(token string) [sha256.Size]byte {
	// Hashing only reads, and a copy would be an allocation per request.
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(token), len(token)))
}

// CheckKey returns a [*FieldError] if the key cannot be saved.
func CheckKey(source KeySource) error {
	_, err := compileKey(source)
	message := source.Message
	return cmp.Or(CheckName(ids.Key, message.GetName()), checkLabels(message.GetLabels()), err)
}

// compileKey returns no key if there is an error, since a default could give it more access.
func compileKey(source KeySource) (*Key, error) {
	message := source.Message
	k := &Key{ID: source.ID, Project: source.Project, Name: message.GetName(), Role: message.GetRole(), hash: source.Hash}
	var c checker
	if _, known := hookwheelv1.Role_name[int32(k.Role)]; !known || k.Role == hookwheelv1.Role_ROLE_UNSPECIFIED {
		c.refuse("role", "must be ROLE_ADMIN, ROLE_OPERATOR, ROLE_VIEWER, ROLE_PUBLISHER or ROLE_LISTENER")
	}
	c.count("channels", len(message.GetChannels()), maxChannels)
	k.Channels = c.channels(message.GetChannels())
	if k.Role == hookwheelv1.Role_ROLE_ADMIN && len(k.Channels) > 0 {
		c.refuse("channels", "must be empty for an admin key, which reaches everything")
	}
	if expires := message.GetExpireTime(); expires != nil {
		k.Expires = expires.AsTime()
		if !expires.IsValid() || expires.GetSeconds() < 0 {
			c.refuse("expire_time", "must be a time in the years 1970 to 9999")
		}
	}
	if c.err != nil {
		return nil, c.err
	}
	return k, nil
}
