// Package client connects the client commands to a node: it finds the node and
// the key, and says in plain words why a call failed.
package client

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
)

const (
	defaultServer  = "http://127.0.0.1:7871"
	defaultDataURL = "http://127.0.0.1:7870"
	defaultDataDir = "./hookwheel-data"
	adminKeyFile   = "admin.key"
)

// AddFlags adds the flags that New reads.
func AddFlags(flags *pflag.FlagSet) {
	flags.String("server", defaultServer, "`URL` of the control plane")
	flags.String("data-url", defaultDataURL, "`URL` of the data plane, for publishing and jobs")
	flags.String("key", "", "API key's `token` (default: admin.key in --data-dir)")
	flags.String("key"+input.FileSuffix, "", "read --key from this `file`; - is stdin")
	flags.String("data-dir", defaultDataDir, "`directory` of a local node, for its admin.key")
	flags.String("ca-file", "", "PEM `file` of the certificate authorities to trust (default: the system's)")
	flags.String("project", "", "work in this `project` (default: the key's own)")
	flags.Var(new(input.DurationValue(time.Minute)), "request-timeout", "limit on each call to the server; 0 is none")
}

// plane is one of a node's two ports.
type plane struct {
	name, flag, variable string
	url                  *url.URL
	// defaulted is true if the user left this plane unset, but put the other elsewhere.
	defaulted bool
}

func readPlanes(flags *pflag.FlagSet) (control, data plane, err error) {
	control = plane{name: "control plane", flag: "server", variable: "HOOKWHEEL_SERVER"}
	data = plane{name: "data plane", flag: "data-url", variable: "HOOKWHEEL_DATA_URL"}
	if err := cmp.Or(control.read(flags), data.read(flags)); err != nil {
		return control, data, err
	}
	control.defaulted = !flags.Changed(control.flag) && !data.isAt(defaultDataURL)
	data.defaulted = !flags.Changed(data.flag) && !control.isAt(defaultServer)
	return control, data, nil
}

func (p *plane) read(flags *pflag.FlagSet) error {
	parsed, err := url.Parse(strings.TrimRight(flags.Lookup(p.flag).Value.String(), "/"))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" {
		return fmt.Errorf("%s must be an http:// or https:// URL with no credentials or query, such as %s", p.setting(), flags.Lookup(p.flag).DefValue)
	}
	p.url = parsed
	return nil
}

func (p *plane) setting() string { return fmt.Sprintf("--%s (%s)", p.flag, p.variable) }

func (p *plane) isLocal() bool {
	addr, err := netip.ParseAddr(p.url.Hostname())
	return p.url.Hostname() == "localhost" || err == nil && addr.IsLoopback()
}

func (p *plane) isAt(defaultURL string) bool {
	return p.isLocal() && strings.HasSuffix(defaultURL, ":"+p.url.Port())
}

// check keeps a command that is meant for one node from reaching another that
// happens to run on the default port.
func (p *plane) check() error {
	if p.defaulted {
		return fmt.Errorf("this command calls the %s: set %s too", p.name, p.setting())
	}
	return nil
}

// credential is an API key, and where it was found.
type credential struct{ token, source string }

func findKey(flags *pflag.FlagSet, files *input.Files, local bool) (credential, error) {
	token, err := files.Secret(flags, "key")
	key := credential{strings.TrimSpace(token), "--key (HOOKWHEEL_KEY)"}
	switch {
	case err != nil:
		return key, err
	case flags.Changed("key" + input.FileSuffix):
		key.source = "--key-file"
	case flags.Changed("key") && key.token == "":
		return key, errors.New("--key has only white space")
	case key.token == "":
		if key, err = findAdminKey(flags, files, local); err != nil {
			return key, err
		}
	}
	if strings.ContainsFunc(key.token, unicode.IsControl) {
		return key, fmt.Errorf("the key from %s has a control character", key.source)
	}
	return key, nil
}

// findAdminKey looks where a node on this machine has its first key. It never
// offers that key to another machine unasked.
func findAdminKey(flags *pflag.FlagSet, files *input.Files, local bool) (credential, error) {
	const advice = "no API key: set --key (HOOKWHEEL_KEY) or --key-file"
	if !local && !flags.Changed("data-dir") {
		return credential{}, errors.New(advice)
	}
	path := filepath.Join(flags.Lookup("data-dir").Value.String(), adminKeyFile)
	token, err := files.Line(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return credential{token, path}, err
	}
	if token := strings.TrimSpace(os.Getenv("HOOKWHEEL_ADMIN_KEY")); token != "" {
		return credential{token, "HOOKWHEEL_ADMIN_KEY"}, nil
	}
	// Even an empty directory may be meant for a node that joins, so the advice fits every kind.
	return credential{}, fmt.Errorf("%s. There is no %s: 'hookwheel serve' writes that file only when it founds a new cluster "+
		"without HOOKWHEEL_ADMIN_KEY. For a restored or joining node, use a key that its cluster already has", advice, path)
}
