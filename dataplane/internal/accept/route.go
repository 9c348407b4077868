package accept

import (
	"context"
	"errors"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/dataplane/rules"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

// route appends a recipient for each of the channel's subscribers that wants the event, and a skipped
// one for each whose filter cannot tell. A filter that would delay the event is deferred: its endpoint
// gets a delivery, which runs the filter before its first attempt.
func (in *Intake) route(recipients []*record.Recipient, number uint16, submission *Submission, payload *record.Payload) []*record.Recipient {
	channel := submission.Channel
	var subject *rules.Subject
	closeSubject := func() {
		if subject != nil {
			subject.Close()
			subject = nil
		}
	}
	defer closeSubject()
	for _, endpoint := range in.Table.Candidates(channel.ID, submission.Type) {
		wanted := endpoint.WantsType(submission.Type)
		var err error
		if wanted && endpoint.Filter != "" {
			if subject == nil {
				subject = in.Rules.NewQuickSubject(submission.forFilters())
			}
			wanted, err = in.Rules.Matches(endpoint.ID, endpoint.Filter, subject)
		}
		if errors.Is(err, rules.ErrDeferred) && in.Table.ClusterVersion() < routing.VersionFairShares {
			closeSubject() // No worker is kept during the wait for another.
			wanted, err = in.matchesAlone(endpoint, submission)
		}
		switch {
		case errors.Is(err, rules.ErrDeferred):
			recipient := endpoint.FirstRecipient(channel, number, payload)
			recipient.FilterDeferred = true
			recipients = append(recipients, recipient)
		case err != nil:
			recipients = append(recipients, &record.Recipient{
				Queue: endpoint.ID[:], Partition: uint32(endpoint.Partition), Ephemeral: endpoint.Ephemeral,
				Skip: hookwheelv1.StatusReason_STATUS_REASON_FILTER_ERROR, SkipDetail: rules.Detail(err),
			})
		case wanted:
			recipients = append(recipients, endpoint.FirstRecipient(channel, number, payload))
		}
	}
	return recipients
}

func (s *Submission) forFilters() (sched.Owner, rules.Event) {
	return sched.Owner{Project: s.Channel.Project, Channel: s.Channel.ID}, rules.Event{Type: s.Type, Request: s.Request, MaxBodyBytes: s.Channel.MaxBodyBytes}
}

// matchesAlone runs a costly filter at once, for a cluster with nodes that would not know that it was deferred.
func (in *Intake) matchesAlone(endpoint *routing.Endpoint, submission *Submission) (bool, error) {
	owner, event := submission.forFilters()
	subject := in.Rules.NewSubject(context.Background(), owner, event)
	defer subject.Close()
	return in.Rules.Matches(endpoint.ID, endpoint.Filter, subject)
}
