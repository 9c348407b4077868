package load

import (
	"context"
	"fmt"

	"github.com/hookwheel/hookwheel/bench/session"
)

// Subject is what a trial measures.
type Subject int

// The subjects. Relay and Nginx take single events for one recipient.
const (
	Hookwheel Subject = iota
	Relay
	Nginx
)

// Trial is one measurement, for a benchmark that arranges its own rounds.
type Trial struct {
	// Name and Round must be unique in a session, since a failed trial keeps its data.
	Name    string
	Round   int
	Subject Subject
	// Config shapes the load, of which only the first size is measured.
	Config Config
}

// Measure runs the trial and logs its figures. They come with an error too, as far as they go.
func (t Trial) Measure(ctx context.Context, s *session.Session) (outcome Outcome, err error) {
	if err := t.Config.Check(); err != nil {
		return outcome, err
	}
	c := comparison{Config: t.Config, session: s, dir: fmt.Sprintf("%s-%d", t.Name, t.Round)}
	measured := side{run: c.runGateway, outcome: &outcome}
	switch t.Subject {
	case Relay:
		measured.run = c.runRelay
	case Nginx:
		measured.run = c.runNginx
	}
	err = c.runSide(ctx, measured, c.shape(c.Sizes[0], t.Round), fmt.Sprintf("round %d, %s", t.Round, t.Name))
	return outcome, err
}
