package gateway

import (
	"context"
	"fmt"
	"io"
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
	const pollInterval = 5 * time.Millisecond
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	err := Until(ctx, pollInterval, func() error {
		if !p.Running() {
			cancel(fmt.Errorf("the process ended (%s)", p.command.ProcessState))
		}
		return expectOK(ctx, client, url)
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, p.LogTail())
	}
	return nil
}

func expectOK(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s %q", url, response.Status, body)
	}
	return err
}
