package catalog

import (
	"fmt"
	"slices"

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
		var stored string
		if i < len(old.GetSecrets()) {
			stored = old.Secrets[i]
		}
		if err := unmaskText(fmt.Sprintf("verification.secrets[%d]", i), &verification.Secrets[i], stored); err != nil {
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
