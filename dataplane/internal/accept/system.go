package accept

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// Notification is the body of an event on a project's system channel.
type Notification struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	// Text says it in one line, for a chat message.
	Text string           `json:"text"`
	Data NotificationData `json:"data"`
}

// NotificationData holds those facts that a notification's type has.
type NotificationData struct {
	Project      string    `json:"project"`
	ProjectName  string    `json:"project_name"`
	Endpoint     string    `json:"endpoint,omitzero"`
	EndpointName string    `json:"endpoint_name,omitzero"`
	Jobs         bool      `json:"jobs,omitzero"`
	Failures     uint32    `json:"consecutive_failures,omitzero"`
	FailingSince time.Time `json:"failing_since,omitzero"`
	LastError    string    `json:"last_error,omitzero"`
	Count        uint64    `json:"count,omitzero"`
	// Pending is an endpoint's pending deliveries, or the matches that a replay found pending.
	Pending *uint64 `json:"pending,omitzero"`
	// Dead is an endpoint's dead deliveries, and Unresolved those of them that no other has followed.
	Dead       *uint64 `json:"dead,omitzero"`
	Unresolved *uint64 `json:"unresolved,omitzero"`
	*ReplayData
}

// ReplayData is what a notification says about a finished replay.
type ReplayData struct {
	Replay        string `json:"replay"`
	Status        string `json:"status"`
	Actor         string `json:"actor"`
	Reason        string `json:"reason"`
	Selected      uint64 `json:"selected"`
	Created       uint64 `json:"created"`
	Skipped       uint64 `json:"skipped"`
	Duplicates    uint64 `json:"duplicates"`
	Expired       uint64 `json:"expired"`
	Undeliverable uint64 `json:"undeliverable"`
}

func (in *Intake) draftSystemEvent(projectID ids.ID, notification Notification, only *routing.Endpoint) (*draft, error) {
	project := in.Table.Project(projectID)
	if project == nil {
		return nil, errProjectDeleted
	}
	channel := in.Table.Channel(project.SystemChannel)
	if channel == nil {
		return nil, errProjectDeleted
	}
	notification.Timestamp = in.Clock.Now().UTC().Truncate(time.Millisecond)
	notification.Data.Project, notification.Data.ProjectName = ids.Project.Format(project.ID), project.Name
	body, err := json.Marshal(notification)
	if err != nil {
		return nil, err
	}
	return in.draftEvent(channel.Partition, &Submission{
		Channel: channel,
		Type:    notification.Type,
		Request: event.Request{Method: []byte(http.MethodPost), Headers: header.Append(nil, "Content-Type", "application/json"), Body: body},
	}, only)
}

// DraftNotification returns the command that accepts a notification, for the
// partition of the project's system channel.
func (in *Intake) DraftNotification(project ids.ID, notification Notification) (*record.Command, error) {
	d, err := in.draftSystemEvent(project, notification, nil)
	if err != nil {
		return nil, err
	}
	return &record.Command{Kind: &record.Command_Accept{Accept: d.wholeAccept()}}, nil
}

// AcceptTest stores a system event that goes to one endpoint, whatever it subscribes to.
func (in *Intake) AcceptTest(endpoint *routing.Endpoint) (id, delivery ids.ID, err error) {
	d, err := in.draftSystemEvent(endpoint.Project, Notification{
		Type: event.TestType,
		Text: "A test event for endpoint " + endpoint.Name + ".",
		Data: NotificationData{Endpoint: ids.Endpoint.Format(endpoint.ID), EndpointName: endpoint.Name},
	}, endpoint)
	if err != nil {
		return ids.ID{}, ids.ID{}, err
	}
	receipt, err := in.commit(d)
	if err != nil {
		return ids.ID{}, ids.ID{}, err
	}
	return receipt.ID, receipt.ID.Derive(0, endpoint.Partition), nil
}
