package authz

import (
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// channels makes one id of each letter.
func channels(letters string) (list Confinement) {
	for _, letter := range []byte(letters) {
		list = append(list, ids.ID{letter})
	}
	return list
}

// tableWithKey returns a table that has one key, which is confined.
func tableWithKey(t *testing.T, role hookwheelv1.Role, letters string) *routing.Table {
	key, table := &hookwheelv1.Key{Role: &role}, routing.NewTable()
	for _, channel := range channels(letters) {
		key.Channels = append(key.Channels, ids.Channel.Format(channel))
	}
	if err := table.Apply(routing.Update{Keys: []routing.KeySource{{ID: ids.ID{1}, Message: key}}}); err != nil {
		t.Fatal(err)
	}
	return table
}

func TestOwns(t *testing.T) {
	table := tableWithKey(t, hookwheelv1.Role_ROLE_VIEWER, "gn")
	for _, test := range []struct {
		name, key, subscribed, maker string
		want                         bool
	}{
		{"a key that is not confined", "", "gn", "gn", true},
		{"all of its channels", "an", "an", "", true},
		{"one channel beyond the key", "an", "gn", "", false},
		{"no channel", "an", "", "", false},
		{"a shared channel, with no confined maker", "an", "n", "", false},
		{"a channel that only keys with the same channels have", "gn", "n", "", true},
		{"a shared channel, and another owner", "an", "n", "gn", false},
		{"a key with the maker's channels", "an", "n", "an", true},
		{"a wider key than the maker's", "agn", "n", "gn", true},
		{"a key with the shared channel alone", "n", "n", "an", false},
		{"a maker with the shared channel alone", "an", "n", "n", false},
		{"that maker itself", "n", "n", "n", true},
	} {
		if got := channels(test.key).Owns(table, channels(test.subscribed), channels(test.maker)); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
	if !channels("an").Owns(tableWithKey(t, hookwheelv1.Role_ROLE_PUBLISHER, "n"), channels("n"), nil) {
		t.Error("a publisher counts as another owner")
	}
}

func TestAListenerServesItsEphemeralEndpointThatHasNoMaker(t *testing.T) {
	table := tableWithKey(t, hookwheelv1.Role_ROLE_OPERATOR, "gn")
	key := &routing.Key{ID: ids.ID{2}, Role: hookwheelv1.Role_ROLE_LISTENER, Channels: channels("n")}
	for name, want := range map[string]bool{"listen-" + EphemeralSuffix(key): true, "listen-other": false} {
		if got := Serves(table, key, &routing.Endpoint{Name: name, Ephemeral: true, Channels: channels("n")}); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
