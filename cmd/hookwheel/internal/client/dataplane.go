package client

import "net/http"

// DataPlane returns the data plane's URL, and a client that adds the key, for a
// caller that makes its own requests.
func (c *Client) DataPlane() (url string, client *http.Client, err error) {
	return c.data.url.String(), c.http, c.data.check()
}

// CloseIdleConnections lets http.Client's method of that name reach the transport.
func (b bearer) CloseIdleConnections() { (&http.Client{Transport: b.next}).CloseIdleConnections() }
