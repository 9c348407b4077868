package httpclient

import (
	"maps"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

// tokenCache holds OAuth2 tokens by their client's settings, so that they outlive the recompiling
// of a target. The zero value is empty.
type tokenCache struct {
	mu      sync.Mutex
	entries map[string]*tokenEntry
	// pruneAt is the size at which spent entries are next removed.
	pruneAt int
}

type tokenEntry struct {
	token *token
	fetch *tokenFetch // The one under way, if any.
	// inForm remembers that the server wants the client's credentials in the form.
	inForm bool
}

// tokenFetch is one request for a token, whose outcome is shared by all who wait for it. Both
// fields stay nil if the attempt that made it was aborted.
type tokenFetch struct {
	done   chan struct{}
	token  *token
	failed *failure
}

// token returns a cached token, or fetches one, or waits for the attempt that is fetching one.
func (c *call) token(client *target.OAuth2Client) (*token, *failure) {
	cache := &c.sender.tokens
	for {
		now := c.sender.config.Now()
		cache.mu.Lock()
		entry := cache.entry(client.Key, now)
		current, fetch, inForm := entry.token, entry.fetch, entry.inForm
		if current != nil && now.Before(current.renewAt) {
			cache.mu.Unlock()
			return current, nil
		}
		if fetch == nil {
			entry.fetch = &tokenFetch{done: make(chan struct{})}
			cache.mu.Unlock()
			return c.renew(client, entry, inForm)
		}
		cache.mu.Unlock()

		if failed := c.await(fetch); failed != nil {
			return nil, failed
		}
		if fetch.token != nil || fetch.failed != nil {
			return fetch.token, fetch.failed
		}
	}
}

func (c *call) renew(client *target.OAuth2Client, entry *tokenEntry, inForm bool) (*token, *failure) {
	fetched, inForm, failed := c.fetchToken(client, inForm)

	cache := &c.sender.tokens
	cache.mu.Lock()
	defer cache.mu.Unlock()
	fetch := entry.fetch
	entry.token, entry.fetch, entry.inForm = fetched, nil, inForm
	if fetch.token = fetched; !c.aborted() {
		fetch.failed = failed
	}
	close(fetch.done)
	return fetched, failed
}

func (c *call) await(fetch *tokenFetch) *failure {
	timeout := time.NewTimer(time.Until(c.deadline))
	defer timeout.Stop()
	select {
	case <-fetch.done:
		return nil
	case <-timeout.C:
		return fail(classAuth, "timed out after %s while waiting for an OAuth2 token", c.timeout)
	case <-c.ctx.Done():
		return fail(classConnection, "aborted while waiting for an OAuth2 token")
	}
}

// drop forgets a token that the recipient refused, unless a newer one has replaced it.
func (t *tokenCache) drop(client *target.OAuth2Client, refused *token) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if entry := t.entries[client.Key]; entry != nil && entry.token == refused {
		entry.token = nil
	}
}

// entry needs the lock. Pruning whenever the cache has doubled bounds it by the clients in use.
func (t *tokenCache) entry(key string, now time.Time) *tokenEntry {
	if entry := t.entries[key]; entry != nil {
		return entry
	}
	if t.entries == nil {
		t.entries = map[string]*tokenEntry{}
	}
	if len(t.entries) >= t.pruneAt {
		maps.DeleteFunc(t.entries, func(_ string, entry *tokenEntry) bool {
			return entry.fetch == nil && (entry.token == nil || !now.Before(entry.token.renewAt))
		})
		t.pruneAt = max(2*len(t.entries), 64)
	}
	t.entries[key] = &tokenEntry{}
	return t.entries[key]
}
