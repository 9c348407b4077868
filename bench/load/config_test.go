package load

import (
	"math"
	"strings"
	"testing"
)

func TestBadSettingsAreRefusedByName(t *testing.T) {
	if err := DefaultConfig().Check(); err != nil {
		t.Fatal(err)
	}
	const local = "http://127.0.0.1:1/"
	for want, change := range map[string]func(*Config){
		"--sizes is 5; it must be from 128":              func(c *Config) { c.Sizes = []int{1024, 5} },
		"--duration is 0s":                               func(c *Config) { c.Duration = 0 },
		"--rate is NaN":                                  func(c *Config) { c.Rate = math.NaN() },
		"--fan-out is 65":                                func(c *Config) { c.FanOut = 65 },
		`--target: "192.0.2.1:80" is not a loopback`:     func(c *Config) { c.Target.URL = "http://192.0.2.1:80/" },
		`"0.0.0.0:9" is not a loopback address and port`: func(c *Config) { c.ReceiverAddr = "0.0.0.0:9" },
		"--target needs --receiver-addr":                 func(c *Config) { c.Target.URL = local },
		"--target-template must contain":                 func(c *Config) { c.Target = Target{URL: local, Template: "{}"} },
		"--target-header number 1":                       func(c *Config) { c.Target.URL, c.Target.Headers = local, []string{"x"} },
		"cannot go with --target":                        func(c *Config) { c.Target.URL, c.ReceiverAddr, c.Batch = local, "127.0.0.1:2", 10 },
	} {
		config := DefaultConfig()
		change(&config)
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
