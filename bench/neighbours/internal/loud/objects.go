package loud

import (
	"context"
	"fmt"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// TypeHeader carries the type of an event for a Channel.
	TypeHeader = "X-Event-Type"

	// partition has every channel and endpoint, since sharing one is the hard case.
	partition uint32 = 0
)

// Channel is a channel that routes its events by TypeHeader.
type Channel struct{ Name, IngestPath string }

// NewChannel makes a channel in the client's project. verification may be nil.
func NewChannel(ctx context.Context, client *gateway.Client, name string, verification *hookwheelv1.Verification) (Channel, error) {
	path, err := client.CreateChannel(ctx, &hookwheelv1.Channel{
		Name: &name, Partition: new(partition), Verification: verification,
		EventType: &hookwheelv1.EventTypeSource{Source: &hookwheelv1.EventTypeSource_Header{Header: TypeHeader}},
	})
	return Channel{name, path}, err
}

// Endpoint describes an endpoint for the channel's events of one type or pattern.
func (c Channel) Endpoint(name, url, eventType string) *hookwheelv1.Endpoint {
	endpoint := trial.NewEndpoint(name, c.Name, url)
	endpoint.Partition, endpoint.EventTypes = new(partition), []string{eventType}
	return endpoint
}

// channel returns the quiet channel or a new one, as the placement says.
func (n *neighbour) channel(ctx context.Context) (Channel, error) {
	if n.Placement == OtherEndpoints {
		return n.Quiet, nil
	}
	return NewChannel(ctx, n.control, n.Kind, nil)
}

// subscribe starts a receiver, and gives it count endpoints for the neighbour's own
// events. Each passes through adjust, if that is not nil.
func (n *neighbour) subscribe(ctx context.Context, count int, receive receiver, adjust func(int, *hookwheelv1.Endpoint)) (Channel, error) {
	// One large call would set the node's peak memory.
	const perCall = 5000
	url, err := listen("127.0.0.1:0", receive)
	if err != nil {
		return Channel{}, err
	}
	channel, err := n.channel(ctx)
	for first := 0; first < count && err == nil; first += perCall {
		config := &hookwheelv1.Config{Version: 1}
		for i := first; i < min(first+perCall, count); i++ {
			name := fmt.Sprintf("%s-%d", n.Kind, i)
			endpoint := channel.Endpoint(name, url+"/"+name, n.Kind)
			if adjust != nil {
				adjust(i, endpoint)
			}
			config.Endpoints = append(config.Endpoints, endpoint)
		}
		_, err = n.control.Config.ApplyConfig(ctx, &hookwheelv1.ApplyConfigRequest{Config: config})
	}
	return channel, err
}
