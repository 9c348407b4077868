// Package form reads the URL-encoded forms in which some providers wrap their JSON.
package form

import (
	"bytes"
	"net/url"
)

// Payload returns the JSON object in a form whose only field is payload, as Slack
// sends interactions and GitHub may send events. It returns nil for any other
// form. The JSON is not validated.
func Payload(body []byte) []byte {
	escaped, found := bytes.CutPrefix(body, []byte("payload="))
	if !found || bytes.IndexByte(escaped, '&') >= 0 {
		return nil
	}
	text, err := url.QueryUnescape(string(escaped))
	if object := bytes.TrimSpace([]byte(text)); err == nil && bytes.HasPrefix(object, []byte("{")) {
		return object
	}
	return nil
}
