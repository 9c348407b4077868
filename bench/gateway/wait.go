package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"time"
)

// Until calls check at the given interval until it returns nil. If ctx ends
// first, the error includes what check last objected to.
func Until(ctx context.Context, interval time.Duration, check func() error) error {
	var objection error
	for {
		err := check()
		if err == nil {
			return nil
		}
		// A check that ctx itself cut short says less than the one before it.
		if objection == nil || ctx.Err() == nil {
			objection = err
		}
		if err := Sleep(ctx, interval); err != nil {
			return fmt.Errorf("%w: %w", err, objection)
		}
	}
}

// Within is Until with a time limit. check gets the context that ends at that limit.
func Within(ctx context.Context, limit, interval time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return Until(ctx, interval, func() error { return check(ctx) })
}

// Retry repeats call, within a time limit, for as long as it fails with a transient error.
func Retry(ctx context.Context, limit, interval time.Duration, transient func(error) bool, call func(context.Context) error) error {
	var last error
	expired := Within(ctx, limit, interval, func(ctx context.Context) error {
		if last = call(ctx); last != nil && transient(last) {
			return last
		}
		return nil
	})
	return cmp.Or(expired, last)
}

// Watch returns a context that ends as soon as the present process of one of the nodes does.
func Watch(ctx context.Context, nodes []*Node) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	for _, node := range nodes {
		process := node.Process()
		go func() {
			select {
			case <-process.Exited():
				cancel(Crashed(node.Name, process))
			case <-ctx.Done():
			}
		}()
	}
	return ctx, func() { cancel(nil) }
}

// Crashed returns the error for a node's process that has ended unexpectedly.
func Crashed(name string, process *Process) error {
	return fmt.Errorf("%s ended of its own accord:\n%s", name, process.LogTail())
}

// Sleep waits for the duration, or returns the reason why ctx ended.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// WaitServing waits until a GET of url answers 200. It fails at once, with the
// end of the log, if the process exits.
func (p *Process) WaitServing(ctx context.Context, url string) error {
	return p.waitServing(ctx, url, nil)
}

func (p *Process) waitServing(ctx context.Context, url string, trust *tls.Config) error {
	const pollInterval = 5 * time.Millisecond
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}
	defer client.CloseIdleConnections()
	err := Until(ctx, pollInterval, func() error {
		if !p.Running() {
			cancel(fmt.Errorf("the process ended (%s)", p.command.ProcessState))
		}
		response, err := Fetch(ctx, client, http.MethodGet, url, nil, nil)
		if err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("GET %s: %s %.1024q", url, response.Status, response.Body)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, p.LogTail())
	}
	return nil
}
