package authz

import (
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// channels makes one id of each letter.
func channels(letters string) (list Confinement) {
	for _, letter := range []byte(letters) {
		list = append(list, ids.ID{letter})
	}
	return list
}

func TestOwns(t *testing.T) {
	for _, test := range []struct {
		name, key, subscribed, maker string
		want                         bool
	}{
		{"a key that is not confined", "", "gn", "gn", true},
		{"all of its channels", "an", "an", "", true},
		{"one channel beyond the key", "an", "gn", "", false},
		{"no channel", "an", "", "", false},
		{"a shared channel, with no confined maker", "an", "n", "", true},
		{"a shared channel, and another owner", "an", "n", "gn", false},
		{"a key with the maker's channels", "an", "n", "an", true},
		{"a wider key than the maker's", "agn", "n", "gn", true},
		{"a narrower key than the maker's", "a", "a", "an", true},
	} {
		if got := channels(test.key).Owns(channels(test.subscribed), channels(test.maker)); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
}
