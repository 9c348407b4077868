package node

import (
	"strings"
	"testing"
)

func TestOnlyAFounderMustHaveSoundSecrets(t *testing.T) {
	const secret = "a-cluster-secret-of-32-characters"
	peers := []string{"127.0.0.1:1"}
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, ""},
		{Config{ClusterSecret: secret, AdminKey: "an-admin-key-with-a-$-in-it"}, ""},
		{Config{AdminKey: "$(HOOKWHEEL_FIRST_ADMIN_KEY)"}, "HOOKWHEEL_ADMIN_KEY names a variable"},
		{Config{ClusterSecret: `"` + secret + `"`}, "HOOKWHEEL_CLUSTER_SECRET has quotes"},
		{Config{ClusterSecret: secret + "\n", Join: peers, BootstrapExpect: 1}, "HOOKWHEEL_CLUSTER_SECRET ends with a line break"},
		{Config{ClusterSecret: secret + "\n", Join: peers}, ""},
	} {
		if err := c.config.checkFoundingSecrets(); (err == nil) != (c.want == "") || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q, %q: %v, want %q", c.config.AdminKey, c.config.ClusterSecret, err, c.want)
		}
	}
}
