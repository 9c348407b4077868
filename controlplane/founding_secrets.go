package controlplane

import (
	"fmt"

	"github.com/hookwheel/hookwheel/controlplane/secretcheck"
)

// checkFoundingSecrets keeps a node that is in no cluster yet from founding one
// with a secret that is not what was meant. A node that joins or restarts is not
// checked, because it must give its cluster's secret, whatever that is.
func (c *Config) checkFoundingSecrets() error {
	if len(c.Join) > 0 && c.BootstrapExpect == 0 {
		return nil
	}
	if err := secretcheck.Secret(c.AdminKey); err != nil {
		return fmt.Errorf("HOOKWHEEL_ADMIN_KEY %w", err)
	}
	err := secretcheck.Secret(c.ClusterSecret)
	switch {
	case err == nil:
		return nil
	case len(c.Join) > 0:
		return fmt.Errorf("HOOKWHEEL_CLUSTER_SECRET %w. To join a cluster that already has this secret, leave out --bootstrap-expect", err)
	}
	return fmt.Errorf("HOOKWHEEL_CLUSTER_SECRET %w", err)
}
