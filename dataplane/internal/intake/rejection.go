package intake

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/ingest"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
)

// KeepRejection stores a refused request in its channel's partition.
func (in *Intake) KeepRejection(rejection *record.Rejection) error {
	command := &record.Command{Kind: &record.Command_Reject{Reject: rejection}}
	return in.propose(ids.FromBytes(rejection.Id).Partition(), command, new(record.Receipt))
}

// AcceptRejection is Accept for a kept request that now passes. One commit
// stores the event and marks the rejection, so it is accepted only once. The
// receipt is zero if another call did that, or if the rejection is gone.
func (in *Intake) AcceptRejection(rejection ids.ID, submission *ingest.Submission) (ingest.Receipt, error) {
	d, err := in.draftEvent(submission, nil)
	if err == nil {
		err = in.commitLeadingChunks(d)
	}
	if err != nil {
		return ingest.Receipt{}, err
	}
	var admission record.Admission
	command := &record.Command{Kind: &record.Command_Admit{Admit: &record.Admit{Rejection: rejection[:], Accept: d.wholeAccept()}}}
	if err := in.propose(d.id.Partition(), command, &admission); err != nil || ids.FromBytes(admission.Submission) != d.id {
		return ingest.Receipt{}, err
	}
	event := ids.FromBytes(admission.Event)
	return ingest.Receipt{ID: event, Duplicate: event != d.id}, nil
}
