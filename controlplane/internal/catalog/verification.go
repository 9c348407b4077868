package catalog

import (
	"fmt"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func maskVerification(verification *hookwheelv1.Verification) {
	if verification == nil {
		return
	}
	for i := range verification.Secrets {
		maskText(&verification.Secrets[i])
	}
	maskText(verification.VerifyToken)
}

// unmaskVerification also keeps the credentials that are left out, unless they
// were another provider's.
func unmaskVerification(verification, old *hookwheelv1.Verification) error {
	if verification == nil {
		return nil
	}
	for i := range verification.Secrets {
		field := fmt.Sprintf("verification.secrets[%d]", i)
		// Going by position would end a rotation by keeping the old secret.
		if count := len(old.GetSecrets()); verification.Secrets[i] == egress.Masked && len(verification.Secrets) < count {
			return invalid(field, "%s could stand for any of the %d stored secrets; give the real one", egress.Masked, count)
		}
		var stored string
		if i < len(old.GetSecrets()) {
			stored = old.Secrets[i]
		}
		if err := unmaskText(field, &verification.Secrets[i], stored); err != nil {
			return err
		}
	}
	if err := unmaskText("verification.verify_token", verification.VerifyToken, old.GetVerifyToken()); err != nil {
		return err
	}
	if old == nil || verification.GetProvider() != old.GetProvider() {
		return nil
	}
	if len(verification.Secrets) == 0 {
		verification.Secrets = slices.Clone(old.Secrets)
	}
	if verification.VerifyToken == nil && old.VerifyToken != nil {
		verification.VerifyToken = new(old.GetVerifyToken())
	}
	return nil
}
