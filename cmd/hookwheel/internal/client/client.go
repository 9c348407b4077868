package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/spf13/pflag"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
)

// maxAnswerBytes is above the largest answer: a page of deliveries, or a payload.
const maxAnswerBytes = 256 << 20

// Client calls one node with one key.
type Client struct {
	// Project is the project that was asked for; empty means the key's own.
	Project string

	control, data plane
	key           credential
	timeout       time.Duration
	http          *http.Client
	api           *connect.Client
}

// New makes a client from the flags of AddFlags. It sends nothing yet.
func New(flags *pflag.FlagSet, files *input.Files) (c *Client, err error) {
	c = &Client{
		Project: flags.Lookup("project").Value.String(),
		timeout: time.Duration(*flags.Lookup("request-timeout").Value.(*input.DurationValue)),
	}
	if c.control, c.data, err = readPlanes(flags); err != nil {
		return nil, err
	}
	if c.key, err = findKey(flags, files, c.control.isLocal() && c.data.isLocal()); err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true}
	if transport.TLSClientConfig, err = readAuthorities(flags.Lookup("ca-file").Value.String(), files); err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	c.http = &http.Client{
		Transport:     bearer{c.key.token, transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	options := []connecthttp.Option{connecthttp.WithReadMaxBytes(maxAnswerBytes)}
	if c.control.isLocal() {
		// Compressing a large payload takes several times as long as sending it.
		options = append(options, connecthttp.WithCompressors())
	}
	c.api = connect.NewClient(connecthttp.NewTransport(c.http, c.control.url.String(), options...))
	return c, nil
}

func readAuthorities(path string, files *input.Files) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path == "" {
		return config, nil
	}
	pem, err := files.Text(path)
	if err != nil {
		return nil, err
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(pem)) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return config, nil
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(request)
}

// CloseIdleConnections lets http.Client's method of that name reach the transport.
func (b bearer) CloseIdleConnections() { (&http.Client{Transport: b.next}).CloseIdleConnections() }

// Control runs one call to the control plane, and explains its failure.
func (c *Client) Control(ctx context.Context, call func(context.Context, *connect.Client) error) error {
	return c.exchange(ctx, &c.control, func(ctx context.Context) error { return call(ctx, c.api) })
}

// Stream is Control for a call that has no end, and so no timeout.
func (c *Client) Stream(ctx context.Context, call func(context.Context, *connect.Client) error) error {
	untimed := *c
	untimed.timeout = 0
	return untimed.Control(ctx, call)
}

// Data sends one request to the data plane, and returns its JSON answer.
func (c *Client) Data(ctx context.Context, method, path string, header http.Header, body []byte) (answer []byte, err error) {
	target := c.data.url.String() + path
	if c.Project != "" {
		target += "?project=" + url.QueryEscape(c.Project)
	}
	err = c.exchange(ctx, &c.data, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
		if err != nil {
			return err
		}
		if header != nil {
			request.Header = header
		}
		response, err := c.http.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes)); err != nil {
			return err
		}
		return refusal(response, answer)
	})
	return answer, err
}

// DataPlane returns the data plane's URL, and a client that adds the key, for a
// caller that makes its own requests.
func (c *Client) DataPlane() (url string, client *http.Client, err error) {
	return c.data.url.String(), c.http, c.data.check()
}

// refusal reads the data plane's errors, which have the form of Connect's.
func refusal(response *http.Response, answer []byte) error {
	var problem struct {
		Code    connect.Code `json:"code"`
		Message string       `json:"message"`
	}
	switch err := json.Unmarshal(answer, &problem); {
	case err == nil && response.StatusCode/100 == 2:
		return nil
	case err == nil && problem.Message != "":
		return connect.NewError(problem.Code, problem.Message).WithRemote()
	}
	return fmt.Errorf("it answered %s, and not as a data plane does", response.Status)
}

func (c *Client) exchange(ctx context.Context, to *plane, call func(context.Context) error) error {
	if err := to.check(); err != nil {
		return err
	}
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	if err := call(ctx); err != nil {
		return &failure{c.explain(ctx, to, err), err}
	}
	return nil
}

// KnowsControl is false for a user who has named only the data plane.
func (c *Client) KnowsControl() bool { return !c.control.defaulted }
