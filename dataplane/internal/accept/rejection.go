package accept

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/raftlog"
)

// KeepRejection stores a refused request in its channel's partition.
func (in *Intake) KeepRejection(rejection *record.Rejection) error {
	command := &record.Command{Kind: &record.Command_Reject{Reject: rejection}}
	return in.propose(ids.FromBytes(rejection.Id).Partition(), raftlog.Charge{}, command, new(record.Receipt))
}

// AcceptRejection is Accept for a kept request that now passes. One commit
// stores the event and marks the rejection, so it is accepted only once. The
// receipt is zero if another call did that, or if the rejection is gone.
func (in *Intake) AcceptRejection(rejection ids.ID, submission *Submission) (event.Receipt, error) {
	d, err := in.draftEvent(submission, nil)
	if err == nil {
		err = in.commitLeadingChunks(d)
	}
	if err != nil {
		return event.Receipt{}, err
	}
	var admission record.Admission
	command := &record.Command{Kind: &record.Command_Admit{Admit: &record.Admit{Rejection: rejection[:], Accept: d.wholeAccept()}}}
	if err := in.propose(d.id.Partition(), d.charge(), command, &admission); err != nil || ids.FromBytes(admission.Submission) != d.id {
		return event.Receipt{}, err
	}
	id := ids.FromBytes(admission.Event)
	return event.Receipt{ID: id, Duplicate: id != d.id}, nil
}
