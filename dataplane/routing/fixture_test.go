package routing

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// The numbers of the objects that most tests have.
const (
	theProject  = 1
	theChannel  = 2
	theEndpoint = 3
	theKey      = 4
)

const testSecret = "whsec_aHVzaC1odXNoLWh1c2gtaHVzaC1odXNo"

func testTime() time.Time { return time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC) }

func numbered(n int) (id ids.ID) {
	binary.BigEndian.PutUint64(id[:], uint64(n))
	return id
}

// with adds fields, written as the inside of a JSON object, to a message.
func with[M proto.Message](t testing.TB, message M, fields string) M {
	t.Helper()
	if fields == "" {
		return message
	}
	extra := message.ProtoReflect().New().Interface()
	if err := protojson.Unmarshal([]byte("{"+fields+"}"), extra); err != nil {
		t.Fatal(err)
	}
	proto.Merge(message, extra)
	return message
}

func projectSource(t testing.TB, fields string) ProjectSource {
	t.Helper()
	message := with(t, &hookwheelv1.Project{Name: new("default")}, fields)
	return ProjectSource{ID: numbered(theProject), Message: message, Secrets: []Secret{{Text: testSecret}}}
}

func channelSource(t testing.TB, n int, fields string) ChannelSource {
	t.Helper()
	message := with(t, &hookwheelv1.Channel{Name: new(fmt.Sprint("channel-", n))}, fields)
	return ChannelSource{ID: numbered(n), Project: numbered(theProject), Message: message, Token: fmt.Sprint("token-", n)}
}

func endpointSource(t testing.TB, n int, fields string, channels ...int) EndpointSource {
	t.Helper()
	message := &hookwheelv1.Endpoint{
		Name:        new(fmt.Sprint("endpoint-", n)),
		Destination: &hookwheelv1.Endpoint_Url{Url: fmt.Sprintf("https://customer-%d.test/hooks", n)},
	}
	for _, channel := range channels {
		message.Channels = append(message.Channels, ids.Channel.Format(numbered(channel)))
	}
	return EndpointSource{ID: numbered(n), Project: numbered(theProject), Message: with(t, message, fields), Secrets: []Secret{{Text: testSecret}}}
}

func keySource(t testing.TB, fields string) KeySource {
	t.Helper()
	message := with(t, &hookwheelv1.Key{Name: new("ci"), Role: hookwheelv1.Role_ROLE_PUBLISHER.Enum()}, fields)
	return KeySource{ID: numbered(theKey), Project: numbered(theProject), Message: message, Hash: HashToken("key-token")}
}

// oneOfEach is a whole configuration, with the given fields added.
func oneOfEach(t testing.TB, project, channel, endpoint string) Update {
	t.Helper()
	return Update{
		Index:      1,
		Reset:      true,
		Partitions: 4,
		Projects:   []ProjectSource{projectSource(t, project)},
		Channels:   []ChannelSource{channelSource(t, theChannel, channel)},
		Endpoints:  []EndpointSource{endpointSource(t, theEndpoint, endpoint, theChannel)},
		Keys:       []KeySource{keySource(t, "")},
	}
}

func apply(t testing.TB, table *Table, update Update) *Table {
	t.Helper()
	if err := table.Apply(update); err != nil {
		t.Fatal(err)
	}
	return table
}

func projectWith(t testing.TB, fields string) *Project {
	t.Helper()
	return apply(t, NewTable(), oneOfEach(t, fields, "", "")).Project(numbered(theProject))
}

func channelWith(t testing.TB, fields string) *Channel {
	t.Helper()
	return apply(t, NewTable(), oneOfEach(t, "", fields, "")).Channel(numbered(theChannel))
}

func endpointWith(t testing.TB, fields string) *Endpoint {
	t.Helper()
	return apply(t, NewTable(), oneOfEach(t, "", "", fields)).Endpoint(numbered(theEndpoint))
}
