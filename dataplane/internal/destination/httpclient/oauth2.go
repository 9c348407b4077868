package httpclient

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

const (
	// A token is renewed this long before it expires, or halfway through a shorter life, so that
	// it outlasts the attempt that takes it.
	tokenMargin = time.Minute
	// maxTokenLife is how long a token is kept if its server names no end, or a later one.
	maxTokenLife = time.Hour
)

// OAuth2Config has a target authenticate with the client credentials grant (RFC 6749, 4.4).
type OAuth2Config struct {
	TokenURL, ClientID, ClientSecret string
	Scopes                           []string
	// Audience is sent as a parameter of that name, unless empty.
	Audience string
}

// oauth2Client is a compiled OAuth2Config.
type oauth2Client struct {
	route route
	// form asks for a token; the client proves itself by adding one of the next two.
	form               string
	basicAuthorization string
	formCredentials    string
	// key is equal for clients that may share a token.
	key string
}

// token is an access token. It is immutable.
type token struct {
	authorization string
	renewAt       time.Time
}

// newOAuth2Client reaches the token server under the target's policy and TLS identity.
func newOAuth2Client(config *OAuth2Config, r route) (*oauth2Client, error) {
	if config == nil {
		return nil, nil
	}
	if r.url.authorization != "" {
		return nil, &FieldError{"oauth2", "the URL has a user and password, which would need the same Authorization header; remove one"}
	}
	var err error
	if r.url, err = ParseURL(config.TokenURL); err != nil {
		return nil, &FieldError{"oauth2.token_url", err.Error()}
	}
	switch {
	case r.url.authorization != "":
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
	client := &oauth2Client{
		route:              r,
		form:               form.Encode(),
		basicAuthorization: egress.BasicAuthorization(url.QueryEscape(config.ClientID), url.QueryEscape(config.ClientSecret)),
		formCredentials:    credentials.Encode(),
	}
	client.key = digest(fmt.Appendf(nil, "%q %q %q %q", config.TokenURL, client.form, client.formCredentials, r.poolKey().digest()))
	return client, nil
}

// fetchToken asks the token server, first with the credentials where inForm says, and returns
// where they worked. Every server should take Basic authentication, but many take only the form.
func (c *call) fetchToken(client *oauth2Client, inForm bool) (*token, bool, *failure) {
	var answer Result
	asked := c.sender.config.Now()
	failed := c.askForToken(client, inForm, &answer)
	if answer.Status == http.StatusBadRequest || answer.Status == http.StatusUnauthorized {
		var second Result
		if c.askForToken(client, !inForm, &second) == nil {
			answer, inForm, failed = second, !inForm, nil
		}
	}
	var fetched *token
	if failed == nil {
		fetched, failed = parseToken(answer.ResponseBody, asked)
	} else if failed.class != classEgressDenied && !c.aborted() {
		failed = &failure{classAuth, failed.message + describeTokenError(answer.ResponseBody)}
	}
	if failed != nil {
		failed = failed.during("getting an OAuth2 token from " + client.route.url.masked)
	}
	return fetched, inForm, failed
}

func (c *call) askForToken(client *oauth2Client, inForm bool, answer *Result) *failure {
	if failed := c.permit(client.route); failed != nil {
		return failed
	}
	u, body := client.route.url, client.form
	head := u.appendRequestTarget(append(c.head[:0], "POST "...), nil, nil)
	head = header.Append(append(head, " HTTP/1.1"+crlf...), "Host", u.authority())
	head = appendUserAgent(head)
	head = header.Append(head, "Accept", "application/json")
	head = header.Append(head, "Content-Type", "application/x-www-form-urlencoded")
	if inForm {
		body += "&" + client.formCredentials
	} else {
		head = header.Append(head, authorization, client.basicAuthorization)
	}
	c.head = append(appendNumber(head, "Content-Length", "", int64(len(body))), crlf...)
	return c.exchange(client.route, []byte(body), MaxResponseLimit, answer)
}

func parseToken(body []byte, asked time.Time) (*token, *failure) {
	var answer struct {
		AccessToken string      `json:"access_token"`
		TokenType   string      `json:"token_type"`
		ExpiresIn   json.Number `json:"expires_in"` // Some servers quote it.
	}
	switch {
	case json.Unmarshal(body, &answer) != nil:
		return nil, fail(classAuth, "the answer is not a JSON token response of at most %d bytes", MaxResponseLimit)
	case answer.AccessToken == "" || !header.ValidValue(answer.AccessToken):
		return nil, fail(classAuth, "the answer has no usable access_token%s", describeTokenError(body))
	case answer.TokenType != "" && !strings.Contains(strings.ToLower(answer.TokenType), "bearer"):
		return nil, fail(classAuth, "the answer's token_type is not Bearer")
	}
	life := maxTokenLife
	if seconds, err := answer.ExpiresIn.Float64(); err == nil && seconds > 0 && seconds < life.Seconds() {
		life = time.Duration(seconds * float64(time.Second))
	}
	return &token{"Bearer " + answer.AccessToken, asked.Add(life - min(tokenMargin, life/2))}, nil
}

// describeTokenError quotes only the standard codes: a description may repeat the secret.
func describeTokenError(body []byte) string {
	var answer struct {
		Error string `json:"error"`
	}
	standard := []string{
		"invalid_request", "invalid_client", "invalid_grant", "invalid_scope", "invalid_target",
		"unauthorized_client", "unsupported_grant_type", "access_denied", "server_error", "temporarily_unavailable",
	}
	if json.Unmarshal(body, &answer) != nil || !slices.Contains(standard, answer.Error) {
		return ""
	}
	return " (" + answer.Error + ")"
}
