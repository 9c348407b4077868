package partition

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// decoder reads commands without copying their bytes. It reuses its messages for the two commands that every
// event has, since decoding fills the messages that it finds in place. Nothing may keep those messages.
type decoder struct {
	command record.Command

	acceptKind record.Command_Accept
	accept     record.Accept
	event      record.Event

	outcomeKind record.Command_Outcome
	outcome     record.Outcome
}

// decode returns a command that is valid until the next call.
func (d *decoder) decode(data []byte) (*record.Command, error) {
	d.command = record.Command{}
	switch field, _, _ := protowire.ConsumeTag(data); field {
	case record.AcceptField:
		d.event, d.accept = record.Event{}, record.Accept{Event: &d.event, Recipients: d.accept.Recipients[:0]}
		d.acceptKind.Accept, d.command.Kind = &d.accept, &d.acceptKind
	case record.OutcomeField:
		d.outcome = record.Outcome{}
		d.outcomeKind.Outcome, d.command.Kind = &d.outcome, &d.outcomeKind
	}
	if err := d.command.UnmarshalVTUnsafe(data); err != nil {
		return nil, err
	}
	if !d.command.IsComplete() || d.command.GetAccept() != nil && d.command.GetAccept().Event.PayloadDeadlineMs == 0 {
		return nil, errIncompleteCommand
	}
	return &d.command, nil
}
