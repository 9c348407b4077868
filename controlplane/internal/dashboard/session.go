package dashboard

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

const (
	sessionCookie   = "hookwheel_session"
	sessionLifetime = 12 * time.Hour
	sessionIDBytes  = 16
)

// session is what a cookie holds. It is encrypted, so a browser's profile does
// not give the API key away.
type session struct {
	Token string
	// CSRF must come back in every form.
	CSRF    string
	Expires time.Time
}

func newSession(token string) session {
	return session{Token: token, CSRF: rand.Text(), Expires: time.Now().Add(sessionLifetime)}
}

// stored returns how the catalog knows the session, which its CSRF token makes unique.
func (s session) stored(key *routing.Key) catalog.Session {
	sum := sha256.Sum256([]byte(s.CSRF))
	return catalog.Session{Key: key.ID, ID: sum[:sessionIDBytes], Expires: s.Expires}
}

// identify returns a session's key, unless the key or the session has been ended.
func (d *Dashboard) identify(current session) (*routing.Key, error) {
	key, err := d.config.API.Identify(current.Token)
	if err != nil {
		return nil, err
	}
	return key, d.config.API.CheckSession(current.stored(key))
}

// SessionToken returns the API key in a request's session, or "". The key may no longer be valid.
func (d *Dashboard) SessionToken(r *http.Request) string {
	if current, ok := d.sessions.open(r); ok {
		return current.Token
	}
	return ""
}

type sealer struct{ aead cipher.AEAD }

func newSealer(secret string) sealer {
	const keyBytes = 32
	key := must(hkdf.Key(sha256.New, []byte(cmp.Or(secret, rand.Text())), nil, "hookwheel dashboard session", keyBytes))
	return sealer{must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key))))}
}

func (s sealer) seal(content session) string {
	return base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, must(json.Marshal(content)), nil))
}

// open returns the request's session, if it has one that is still valid.
func (s sealer) open(r *http.Request) (content session, ok bool) {
	cookie, err := r.Cookie(sessionCookie)
	if err != nil {
		return content, false
	}
	sealed, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil {
		return content, false
	}
	plain, err := s.aead.Open(nil, nil, sealed, nil)
	return content, err == nil && json.Unmarshal(plain, &content) == nil && time.Now().Before(content.Expires)
}

func (v *visit) setSessionCookie(value string, lifetime time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name:  sessionCookie,
		Value: value,
		// Cookies ignore ports. With the path "/", opening an ingest URL on this
		// host would pass the session on to the channel's endpoints.
		Path:     projectsPath,
		MaxAge:   int(lifetime.Seconds()),
		HttpOnly: true,
		Secure:   v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https",
		SameSite: http.SameSiteLaxMode, // A link in an alert opens its page.
	})
}
