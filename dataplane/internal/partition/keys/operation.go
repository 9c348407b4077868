package keys

import "github.com/hookwheel/hookwheel/dataplane/ids"

const (
	progress        = 'O'
	forgotten       = 'F'
	match           = 'S'
	replayed        = 'R'
	outcomes        = 'C'
	replayedJob     = 'J'
	unresolved      = 'U'
	ownerUnresolved = 'D'
)

// Operations lists the progress of replays and bulk cancels.
func Operations(dst []byte) []byte { return append(dst, progress) }

// Forgotten is the key of the newest catalog index by which progress was removed.
func Forgotten(dst []byte) []byte { return append(dst, forgotten) }

// Matches lists what a replay has selected, by event and then delivery.
func Matches(dst []byte, replay ids.ID) []byte { return With(append(dst, match), replay) }

// Resent is the key that says that a replay has made an event's delivery to a queue. It is stored
// in the list of receipts, so that it expires with the payload.
func Resent(dst []byte, deadlineMS int64, eventID, replay, queueID ids.ID) []byte {
	return With(With(Receipt(dst, deadlineMS, eventID), replay), queueID)
}

// Replayed lists the deliveries that a replay made.
func Replayed(dst []byte, project, replay ids.ID) []byte {
	return With(ofProject(dst, replayed, project), replay)
}

// Outcomes is the key of the counts of a replay's deliveries by status.
func Outcomes(dst []byte, replay ids.ID) []byte { return With(append(dst, outcomes), replay) }

// ReplayedJobs lists the first deliveries of jobs that have a newer one, whose id is the value.
func ReplayedJobs(dst []byte, project ids.ID) []byte { return ofProject(dst, replayedJob, project) }

// Unresolved lists a project's unresolved dead letters. The value is their owner and cause.
func Unresolved(dst []byte, project ids.ID) []byte { return ofProject(dst, unresolved, project) }

// UnresolvedOf is Unresolved for one endpoint, or for a project's jobs.
func UnresolvedOf(dst []byte, project, owner ids.ID) []byte {
	return With(ofProject(dst, ownerUnresolved, project), owner)
}
