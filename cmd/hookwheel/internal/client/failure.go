package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"syscall"

	"connectrpc.com/connect/v2"
)

// failure is a failed call in the user's terms. connect.CodeOf still works on it.
type failure struct {
	text  string
	cause error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

func (c *Client) explain(ctx context.Context, to *plane, err error) string {
	detail := err.Error()
	if answer, ok := errors.AsType[*connect.Error](err); ok {
		detail = answer.Message()
		switch {
		case !answer.IsRemote():
		case answer.Code() == connect.CodeUnauthenticated:
			return fmt.Sprintf("%s refused the key from %s: %s", to.url, c.key.source, detail)
		case answer.Code() == connect.CodeNotFound && isWrongPort(detail):
			return fmt.Sprintf("%s is not the address of the %s: check %s", to.url, to.name, to.setting())
		default:
			return detail
		}
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		detail = inner.Err.Error()
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Sprintf("no server is running at %s: start one with 'hookwheel serve', or set %s", to.url, to.setting())
	case untrusted:
		return fmt.Sprintf("the certificate of %s is not trusted (%s): for a private CA, set --ca-file (HOOKWHEEL_CA_FILE)", to.url, detail)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Sprintf("%s did not answer within %s (--request-timeout); it may still have acted on the call", to.url, c.timeout)
	}
	return fmt.Sprintf("cannot use the %s at %s: %s; check %s", to.name, to.url, detail, to.setting())
}

// isWrongPort recognizes how the data plane refuses a call to the API.
func isWrongPort(message string) bool { return strings.HasPrefix(message, "no such route") }
