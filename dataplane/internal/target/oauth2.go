package target

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/egress"
)

// OAuth2Config has a target authenticate with the client credentials grant (RFC 6749, 4.4).
type OAuth2Config struct {
	TokenURL, ClientID, ClientSecret string
	Scopes                           []string
	// Audience is sent as a parameter of that name, unless empty.
	Audience string
}

// OAuth2Client is a compiled OAuth2Config.
type OAuth2Client struct {
	Route Route
	// Form asks for a token. The client authenticates by adding one of the next two.
	Form                                string
	BasicAuthorization, FormCredentials string
	// Key is equal for clients that may share a token.
	Key string
}

// newOAuth2Client reaches the token server under the target's policy and TLS identity.
func newOAuth2Client(config *OAuth2Config, r Route) (*OAuth2Client, error) {
	if config == nil {
		return nil, nil
	}
	if r.URL.authorization != "" {
		return nil, &FieldError{"oauth2", "the URL has a user and password, which would need the same Authorization header; remove one"}
	}
	var err error
	if r.URL, err = ParseURL(config.TokenURL); err != nil {
		return nil, &FieldError{"oauth2.token_url", err.Error()}
	}
	switch {
	case r.URL.authorization != "":
		return nil, &FieldError{"oauth2.token_url", "must not hold a user or password; set client_id and client_secret"}
	case config.ClientID == "":
		return nil, &FieldError{"oauth2.client_id", "is required"}
	}
	form := url.Values{"grant_type": {"client_credentials"}}
	if len(config.Scopes) > 0 {
		form.Set("scope", strings.Join(config.Scopes, " "))
	}
	if config.Audience != "" {
		form.Set("audience", config.Audience)
	}
	credentials := url.Values{"client_id": {config.ClientID}}
	if config.ClientSecret != "" {
		credentials.Set("client_secret", config.ClientSecret)
	}
	client := &OAuth2Client{
		Route:              r,
		Form:               form.Encode(),
		BasicAuthorization: egress.BasicAuthorization(url.QueryEscape(config.ClientID), url.QueryEscape(config.ClientSecret)),
		FormCredentials:    credentials.Encode(),
	}
	client.Key = digest(fmt.Appendf(nil, "%q %q %q %q", config.TokenURL, client.Form, client.FormCredentials, r.Key().Digest()))
	return client, nil
}
