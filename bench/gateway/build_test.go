package gateway

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACommitIsExportedWholeToTheSamePlaceEachTime(t *testing.T) {
	parent := t.TempDir()
	first, err := exportCommit(t.Context(), "HEAD", parent)
	if errors.Is(err, ErrNoHistory) {
		t.Skip(err)
	}
	second, secondErr := exportCommit(t.Context(), "HEAD", parent)
	_, statErr := os.Stat(filepath.Join(first, "go.mod"))
	if err := errors.Join(err, secondErr, statErr); err != nil || first != second {
		t.Errorf("exported to %s and %s: %v", first, second, err)
	}
}

func TestAMissingCommitIsNamedAsSuch(t *testing.T) {
	if _, err := exportCommit(t.Context(), strings.Repeat("1", 40), t.TempDir()); !errors.Is(err, ErrNoHistory) {
		t.Errorf("got %v, want ErrNoHistory", err)
	}
}
