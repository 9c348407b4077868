package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

// behindNginx starts nginx as a proxy with default settings, and returns its URL.
func behindNginx(t *testing.T, nginx, upstream string) string {
	free := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	address, dir := free.Addr().String(), t.TempDir()
	free.Close()
	config := fmt.Sprintf(`daemon off; master_process off; pid pid; error_log stderr; events {}
		http {
			access_log off; client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
			server { listen %s; location / { proxy_pass %s; } }
		}`, address, upstream)
	command := exec.Command(nginx, "-p", dir, "-e", "stderr", "-c", writeFile(t, config))
	process := must(gateway.StartProcess(command, filepath.Join(dir, "log")))(t)
	t.Cleanup(func() { process.Kill() })
	eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return fmt.Errorf("%w: %s", err, process.LogTail())
		}
		return conn.Close()
	})
	return "http://" + address
}

func TestStreamsPassThroughNginx(t *testing.T) {
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		t.Skip("nginx is not installed")
	}
	n := startNode(t)
	ingestURL, proxy := n.channel("orders"), behindNginx(t, nginx, n.ControlURL())

	tail := must(gateway.StartProcess(n.Command(t.Context(), "event", "tail", "--server", proxy), filepath.Join(t.TempDir(), "log")))(t)
	t.Cleanup(func() { tail.Kill() })
	awaitOutput(t, tail, "Waiting for events")
	awaitOutput(t, tail, n.send(ingestURL, "{}"))

	backup := filepath.Join(t.TempDir(), "backup")
	n.ok("backup", backup, "--server", proxy)
	if must(os.Stat(backup))(t).Size() == 0 {
		t.Error("the backup is empty")
	}
}
