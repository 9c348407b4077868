package client

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
)

// These tests only make clients. They send nothing.
func newClient(t *testing.T, line string) (*Client, error) {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse(strings.Fields(line)); err != nil {
		t.Fatal(err)
	}
	return New(flags, &input.Files{Stdin: strings.NewReader("piped\n")})
}

func TestWhereTheKeyComesFrom(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOOKWHEEL_ADMIN_KEY", "variable")
	if err := os.Mkdir(defaultDataDir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(defaultDataDir, adminKeyFile), []byte("local\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"":                               "local",
		"--server http://localhost:9000": "local",
		"--key given":                    "given",
		"--key-file -":                   "piped",
		"--data-dir elsewhere":           "variable",
		"--server https://far.test --data-dir hookwheel-data": "local",
	} {
		if c, err := newClient(t, line); err != nil || c.key.token != want {
			t.Errorf("%q: got %+v, %v; want the key %q", line, c, err, want)
		}
	}
	for line, want := range map[string]string{
		"--server https://far.test":           "no API key",
		"--data-url https://far.test":         "no API key",
		"--server localhost:7871":             "must be an http:// or https:// URL",
		"--server https://user:hush@far.test": "no credentials",
	} {
		if _, err := newClient(t, line); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func TestTheAdviceWithNoKeyFitsEveryNode(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOOKWHEEL_ADMIN_KEY", "")
	if err := os.Mkdir("restored", 0o700); err != nil {
		t.Fatal(err)
	}
	for line, dir := range map[string]string{"": "hookwheel-data", "--data-dir restored": "restored"} {
		want := "no API key: set --key (HOOKWHEEL_KEY) or --key-file. There is no " + filepath.Join(dir, "admin.key") +
			": 'hookwheel serve' writes that file only when it founds a new cluster without HOOKWHEEL_ADMIN_KEY." +
			" For a restored or joining node, use a key that its cluster already has"
		if _, err := newClient(t, line); err == nil || err.Error() != want {
			t.Errorf("%q:\n got %v\nwant %s", line, err, want)
		}
	}
}

func TestADefaultAddressIsNotMixedWithAnotherNodes(t *testing.T) {
	for line, want := range map[string][2]bool{
		"":                               {true, true},
		"--server http://localhost:7871": {true, true},
		"--server http://localhost:9001": {true, false},
		"--server https://far.test:7871": {true, false},
		"--data-url https://far.test":    {false, true},
		"--server https://far.test --data-url https://in.far.test": {true, true},
	} {
		c, err := newClient(t, line+" --key k")
		if err != nil {
			t.Fatal(err)
		}
		if got := [2]bool{c.control.check() == nil, c.data.check() == nil}; got != want {
			t.Errorf("%q: the control and data planes are usable: %v, want %v", line, got, want)
		}
	}
}
