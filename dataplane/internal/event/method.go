package event

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// CheckMethod returns why a request with this method, in any letter case, is never sent, or nil.
func CheckMethod[T header.Text](method T) error {
	switch {
	case !header.ValidName(method):
		return fmt.Errorf("%.32q is not an HTTP method", string(method))
	case header.Is(method, http.MethodConnect):
		return fmt.Errorf("the method %s cannot be delivered: it asks the recipient for a tunnel", string(method))
	case header.Is(method, http.MethodTrace), header.Is(method, "TRACK"): // TRACK is Microsoft's name for TRACE.
		return fmt.Errorf("the method %s cannot be delivered: it asks the recipient to echo the request with its credentials", string(method))
	}
	return nil
}

// CheckMethod returns why the request's method is never sent, or nil.
func (r *Request) CheckMethod() error {
	if len(r.Method) == 0 {
		return nil
	}
	return CheckMethod(r.Method)
}

// CheckMethodOverride returns an error if a header tells the recipient to treat the request as one
// with a method that CheckMethod refuses.
func CheckMethodOverride(name, value []byte) error {
	if !header.Is(name, "X-HTTP-Method-Override") && !header.Is(name, "X-HTTP-Method") && !header.Is(name, "X-Method-Override") {
		return nil
	}
	for method := range bytes.SplitSeq(value, []byte(",")) {
		if method = bytes.TrimSpace(method); !header.ValidName(method) {
			continue
		}
		if err := CheckMethod(method); err != nil {
			return fmt.Errorf("%s: %w", string(name), err)
		}
	}
	return nil
}
