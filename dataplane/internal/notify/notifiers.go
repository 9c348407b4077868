package notify

import (
	"log/slog"
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched"
)

// Notifiers are those of the partitions that a node leads.
type Notifiers struct {
	intake  *accept.Intake
	logger  *slog.Logger
	running sync.Map // From a partition's number to its *Notifier.
}

// New returns a node's notifiers, of which there is none yet.
func New(in *accept.Intake, logger *slog.Logger) *Notifiers {
	all := &Notifiers{intake: in, logger: logger}
	in.Table.Watch(all.configurationChanged)
	return all
}

// Begin returns the notifier of a new leadership, which the caller must Run.
func (all *Notifiers) Begin(replica partition.Replica) *Notifier {
	n := &Notifier{
		Notifiers: all,
		replica:   replica,
		wake:      make(chan struct{}, 1),
		changed:   map[partition.QueueID]struct{}{},
		wheel:     sched.NewWheel[partition.QueueID](all.intake.Clock.Now()),
		timers:    map[partition.QueueID]*sched.Timer[partition.QueueID]{},
	}
	all.running.Store(replica.Number, n)
	return n
}

// configurationChanged matters because an endpoint's health policy decides what is owed.
func (all *Notifiers) configurationChanged(change routing.Change) {
	for _, id := range change.Endpoints {
		if endpoint := all.intake.Table.Endpoint(id); endpoint != nil {
			if n, leads := all.running.Load(endpoint.Partition); leads {
				n.(*Notifier).lookAgain(partition.QueueID{Project: endpoint.Project, Queue: id})
			}
		}
	}
}
