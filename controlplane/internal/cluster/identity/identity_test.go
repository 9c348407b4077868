package identity

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	dir, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestIdentityLastsUntilTheDirectoryIsWiped(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	dir := open(t, path)
	if err := dir.Update(func(i *clusterpb.Identity) { i.ClusterId = "ours" }); err != nil {
		t.Fatal(err)
	}
	first := dir.Get().NodeId
	dir.Close()

	dir = open(t, path)
	if got := dir.Get(); got.NodeId != first || got.ClusterId != "ours" {
		t.Fatalf("after reopening: %v, want node %s of cluster ours", got, first)
	}
	dir.Close()

	if err := os.RemoveAll(path); err != nil {
		t.Fatal(err)
	}
	dir = open(t, path)
	defer dir.Close()
	if got := dir.Get(); got.NodeId == first || got.ClusterId != "" {
		t.Fatalf("after wiping: %v, want a new node of no cluster", got)
	}
}

func TestALockedDirectoryIsRefused(t *testing.T) {
	path := t.TempDir()
	defer open(t, path).Close()
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "locked by another hookwheel process") {
		t.Fatalf("got %v", err)
	}
}

func TestUnusableDirectoriesAreRefusedAndLeftAlone(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{identityFile, `{"format": 99, "node_id": "a", "later": true}`, "newer version"},
		{identityFile, `{"format": 1, "node_`, "is damaged"},
		{identityFile, ``, "is damaged"},
		{storeDir, `data`, "node.json is missing"},
	} {
		path := t.TempDir()
		if err := os.WriteFile(filepath.Join(path, c.file), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		// Twice, since a refusal must release the lock.
		for range 2 {
			if _, err := Open(path); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s holding %q: got %v, want %q", c.file, c.content, err, c.want)
			}
		}
		if content, _ := os.ReadFile(filepath.Join(path, c.file)); string(content) != c.content {
			t.Errorf("%s was changed to %q", c.file, content)
		}
	}
}
