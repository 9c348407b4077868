package dashboard

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// A count is kept for countReuse times as long as it took, and at most for countLifetime. So a cheap one is
// current, and a costly one is rare however many pages ask for it.
const (
	countReuse    = 100
	countLifetime = time.Minute
)

// countCache keeps one count for each project that has asked lately. Its zero value is ready for use.
type countCache struct {
	running   singleflight.Group
	mutex     sync.Mutex
	byProject map[string]cachedCount
}

type cachedCount struct {
	count   *hookwheelv1.CountDeliveriesResponse
	expires time.Time
}

// get returns a project's count, which the caller must have the right to read. An error is not kept.
func (c *countCache) get(project string, count func() (*hookwheelv1.CountDeliveriesResponse, error)) (*hookwheelv1.CountDeliveriesResponse, error) {
	shared, err, _ := c.running.Do(project, func() (any, error) {
		c.mutex.Lock()
		kept := c.byProject[project]
		c.mutex.Unlock()
		began := time.Now()
		if began.Before(kept.expires) {
			return kept.count, nil
		}
		fresh, err := count()
		if err == nil {
			c.keep(project, fresh, min(countReuse*time.Since(began), countLifetime))
		}
		return fresh, err
	})
	found, _ := shared.(*hookwheelv1.CountDeliveriesResponse)
	return found, err
}

func (c *countCache) keep(project string, count *hookwheelv1.CountDeliveriesResponse, lifetime time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.byProject == nil {
		c.byProject = make(map[string]cachedCount)
	}
	now := time.Now()
	maps.DeleteFunc(c.byProject, func(_ string, kept cachedCount) bool { return now.After(kept.expires) })
	c.byProject[project] = cachedCount{count, now.Add(lifetime)}
}
