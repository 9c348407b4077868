package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestBackupAndRestore(t *testing.T) {
	n := startNode(t, "--partitions", "2")
	var down atomic.Bool
	recipient := listen(t, func(*arrival) string {
		if down.Load() {
			return answer(http.StatusServiceUnavailable, "")
		}
		return answer(http.StatusOK, "")
	})
	ingestURL := n.channel("orders --partition 0")
	n.ok("endpoint create billing --channel orders --partition 1 --retry-schedule 2s,2s,2s,2s,2s,2s,2s,2s,2s,2s,1m --url", recipient.url)
	// Two of these take each partition past one frame.
	large := strings.Repeat("a payload of several chunks ", 30_000)
	delivered := n.send(ingestURL, large)
	n.awaitCount(1, "--status succeeded")
	down.Store(true)
	retried := n.send(ingestURL, large)
	n.awaitDelivery(retried, 1)
	n.ok("endpoint pause billing")
	viewer := decode(n, &hookwheelv1.CreateKeyResponse{}, "key create viewer --role viewer").GetToken()
	secret := n.ok("endpoint secret billing")
	before := decode(n, &hookwheelv1.GetClusterResponse{}, "cluster status").GetCluster()

	dir := t.TempDir()
	file := filepath.Join(dir, "cluster.backup")
	asViewer := n.command("backup", file)
	asViewer.Env = append(asViewer.Env, "HOOKWHEEL_KEY="+viewer)
	if got := execute(t, asViewer); got.code != 1 || !strings.Contains(got.stderr, "ROLE_ADMIN") || len(must(os.ReadDir(dir))(t)) > 0 {
		t.Fatalf("a viewer's backup: %+v, leaving %v", got, must(os.ReadDir(dir))(t))
	}
	wantLines(t, n.ok("backup", file), "Backed up cluster "+before.Id+` \(partitions: 2\) as of .*`)
	n.fails(1, "add --force", "backup", file)
	n.fails(1, "not a regular file", "backup --force", dir)
	n.ok("backup --force", file)
	if mode, files := must(os.Stat(file))(t).Mode(), must(os.ReadDir(dir))(t); mode != 0o600 || len(files) != 1 {
		t.Errorf("the backup has mode %v, and its directory holds %v", mode, files)
	}
	piped := succeed(t, n.command("backup -"))

	n.Kill()
	n.fails(1, "is not empty", "restore", file, "--data-dir", n.DataDir)
	if err := n.Wipe(); err != nil {
		t.Fatal(err)
	}
	middle := len(piped) / 2
	n.fails(1, "is cut off", "restore", writeFile(t, piped[:len(piped)-1]), "--data-dir", n.DataDir)
	n.fails(1, "is damaged", "restore", writeFile(t, piped[:middle]+string([]byte{^piped[middle]})+piped[middle+1:]), "--data-dir", n.DataDir)
	n.fails(1, "not a Hookwheel backup", "restore", writeFile(t, "version: 1"), "--data-dir", n.DataDir)
	n.fails(1, "save it to a file", "restore - --data-dir", n.DataDir)
	if _, err := os.Stat(n.DataDir); !os.IsNotExist(err) {
		t.Fatalf("a refused restore made its directory (error: %v)", err)
	}
	n.ok("restore", writeFile(t, piped), "--data-dir", filepath.Join(t.TempDir(), "piped"))
	n.ok("restore", file, "--data-dir", n.DataDir)

	down.Store(false)
	n.restart()
	after := decode(n, &hookwheelv1.GetClusterResponse{}, "cluster status").GetCluster()
	if after.Id == before.Id || len(after.Nodes) != 1 || after.Nodes[0].Id == before.Nodes[0].Id {
		t.Errorf("the restored cluster is %v, and the former %v", after, before)
	}
	if got := n.ok("endpoint secret billing"); got != secret {
		t.Error("the endpoint's secret has changed")
	}
	asViewer = n.command("event get", delivered)
	asViewer.Env = append(asViewer.Env, "HOOKWHEEL_KEY="+viewer)
	succeed(t, asViewer)
	n.ok("endpoint resume billing")
	recipient.await(n.send(ingestURL, "new"), 1)
	n.awaitCount(3, "--status succeeded")
	arrivals := recipient.byEvent()
	if retries := arrivals[retried]; len(arrivals[delivered]) != 1 || len(retries) < 2 || retries[len(retries)-1].body != large {
		t.Errorf("the delivered event came %d times, and the retried one %d or with another body", len(arrivals[delivered]), len(retries))
	}
}
