package dataplane

import (
	"github.com/hookwheel/hookwheel/dataplane/internal/ingest"
	"github.com/hookwheel/hookwheel/dataplane/internal/intake"
	"github.com/hookwheel/hookwheel/dataplane/internal/quota"
)

// limitedIntake holds what senders submit to their projects' limits.
// Notifications and test events do not come this way.
type limitedIntake struct {
	*intake.Intake
	limiter *quota.Limiter
}

// Accept implements ingest.Store.
func (in limitedIntake) Accept(submission *ingest.Submission) (ingest.Receipt, error) {
	account, traffic := in.limiter.Account(submission.Channel.Project), len(submission.Request.Body)
	if err := account.Admit(traffic); err != nil {
		return ingest.Receipt{}, err
	}
	receipt, err := in.Intake.Accept(submission)
	if err != nil || receipt.Duplicate {
		account.Retract(traffic)
	}
	return receipt, err
}

// AcceptJob implements ingest.Store. A job's body is not traffic until it starts.
func (in limitedIntake) AcceptJob(job *ingest.Job) (ingest.Receipt, error) {
	account := in.limiter.Account(job.Project.ID)
	if err := account.Admit(0); err != nil {
		return ingest.Receipt{}, err
	}
	receipt, err := in.Intake.AcceptJob(job)
	if err != nil || receipt.Duplicate {
		account.Retract(0)
	}
	return receipt, err
}

// AcceptBatch implements ingest.Store. A batch comes with one key, and so is
// for one project. Its first refused item ends it, which keeps the order.
func (in limitedIntake) AcceptBatch(submissions []*ingest.Submission) []ingest.Outcome {
	account := in.limiter.Account(submissions[0].Channel.Project)
	var refusal error
	admitted := 0
	for ; admitted < len(submissions); admitted++ {
		if refusal = account.Admit(len(submissions[admitted].Request.Body)); refusal != nil {
			break
		}
	}
	outcomes := in.Intake.AcceptBatch(submissions[:admitted])
	for i, outcome := range outcomes {
		if outcome.Err != nil || outcome.Duplicate {
			account.Retract(len(submissions[i].Request.Body))
		}
	}
	for range submissions[admitted:] {
		outcomes = append(outcomes, ingest.Outcome{Err: refusal})
	}
	return outcomes
}
