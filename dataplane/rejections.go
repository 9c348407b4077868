package dataplane

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/rejection"
)

type (
	// Rejections accepts the requests that channels refused, once they pass verification.
	Rejections = rejection.Reviewer
	// LimitError is why a project that is past one of its limits accepts no more of them.
	LimitError = event.LimitError
)

// Rejections returns the plane's reviewer of rejections. History lists them.
func (p *Plane) Rejections() *Rejections { return p.rejections }

func (in limitedIntake) acceptRejection(id ids.ID, submission *accept.Submission) (event.Receipt, error) {
	account, traffic := in.limiter.Account(submission.Channel.Project), len(submission.Request.Body)
	if err := account.Admit(traffic); err != nil {
		return event.Receipt{}, err
	}
	receipt, err := in.AcceptRejection(id, submission)
	if receipt.ID.IsZero() || receipt.Duplicate {
		account.Retract(traffic)
	}
	return receipt, err
}
