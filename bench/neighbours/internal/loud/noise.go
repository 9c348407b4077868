package loud

import (
	"cmp"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// Noise is what a neighbour has done since it started. Each kind sets only some of the counts.
type Noise struct {
	Seconds float64 `json:"seconds"`

	// Sent counts requests. Those that have ended are in one of the next five counts.
	Sent     int `json:"sent,omitempty"`
	Accepted int `json:"accepted,omitempty"`
	// Refused counts 503s with Retry-After and the code unavailable, or searches that failed.
	Refused int `json:"refused,omitempty"`
	// Rejected counts 401s and 404s, and Unclean any other status.
	Rejected int `json:"rejected,omitempty"`
	Unclean  int `json:"unclean,omitempty"`
	// Broken counts the requests that got no response.
	Broken       int    `json:"broken,omitempty"`
	FirstProblem string `json:"first_problem,omitempty"`

	// Holds counts the connections that were held open, or the attempts that were left hanging.
	Holds    int `json:"holds,omitempty"`
	Held     int `json:"held,omitempty"`
	MostHeld int `json:"most_held,omitempty"`

	// Arrivals counts the deliveries that the neighbour received and answered.
	Arrivals     int   `json:"arrivals,omitempty"`
	ArrivedBytes int64 `json:"arrived_bytes,omitempty"`

	// SpentPages counts the pages of searches that ended empty, with more left to scan.
	SpentPages int `json:"spent_pages,omitempty"`
}

func (n Noise) perSecond(count int) float64 { return summary.Ratio(float64(count), n.Seconds) }

func (n *Noise) note(problem string) { n.FirstProblem = cmp.Or(n.FirstProblem, problem) }

// counter keeps a Noise for many goroutines.
type counter struct {
	mutex sync.Mutex
	began time.Time
	noise Noise
}

func (c *counter) reset() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.began, c.noise = time.Now(), Noise{}
}

func (c *counter) count(change func(*Noise)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	change(&c.noise)
}

// hold counts something as held for as long as wait takes.
func (c *counter) hold(wait func()) {
	c.count(func(n *Noise) {
		n.Holds++
		n.Held++
		n.MostHeld = max(n.MostHeld, n.Held)
	})
	wait()
	c.count(func(n *Noise) { n.Held-- })
}

func (c *counter) read() Noise {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.noise.Seconds = time.Since(c.began).Seconds()
	return c.noise
}
