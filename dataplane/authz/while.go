package authz

import (
	"context"
	"time"
)

// recheckInterval is how long a stream or a long poll can stay open after its key loses access.
// Callers also check before they send, so nothing is sent in that time.
const recheckInterval = 250 * time.Millisecond

// While returns a context that ends once allowed returns an error, which is then
// its cause. The caller must call stop, after which allowed is not called again.
func While(parent context.Context, allowed func() error) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	done := make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(recheckInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if err := allowed(); err != nil {
					cancel(err)
				}
			}
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-done
	}
}
