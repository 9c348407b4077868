package session

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAFailureKeepsItsDirectory(t *testing.T) {
	for _, outcome := range []string{"success", "failure", "interruption"} {
		ctx, interrupt := context.WithCancel(t.Context())
		var evidence string
		err := Run(ctx, Options{Parent: t.TempDir(), Seed: 77, Progress: io.Discard}, func(s *Session) error {
			evidence = filepath.Join(s.Dir, "log")
			if err := os.WriteFile(evidence, nil, 0o600); err != nil || outcome == "success" {
				return err
			}
			if outcome == "interruption" {
				interrupt()
			}
			return errors.New("it broke")
		})
		interrupt()
		_, statErr := os.Stat(evidence)
		if kept := statErr == nil; kept != (outcome == "failure") || (err == nil) != (outcome == "success") {
			t.Errorf("%s: kept %t, error %v", outcome, kept, err)
		}
		if outcome == "failure" && !strings.Contains(err.Error(), "seed 77; data and logs are kept in "+filepath.Dir(evidence)) {
			t.Errorf("%q names no seed and directory", err)
		}
	}
}
