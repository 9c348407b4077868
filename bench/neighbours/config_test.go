package neighbours

import (
	"fmt"
	"strings"
	"testing"
)

func TestPlacementsThatAreTheSameRunOnce(t *testing.T) {
	for beside, want := range map[string]string{
		"project,channel,endpoint": "idle any 1, jobs project 1, jobs channel 1, all project 7, all channel 7, all endpoint 7",
		"endpoint":                 "idle any 1, jobs channel 1, all endpoint 7",
	} {
		config := Config{Only: []string{"idle", "jobs", allRow}, Beside: strings.Split(beside, ",")}
		var rows []string
		for _, s := range config.scenarios() {
			rows = append(rows, fmt.Sprintf("%s %s %d", s.name, s.placement, len(s.kinds)))
		}
		if got := strings.Join(rows, ", "); got != want {
			t.Errorf("beside %s: got %q; want %q", beside, got, want)
		}
	}
}

func TestFlagsThatWouldRunNothingAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Config){
		`--only has "flod"`:       func(c *Config) { c.Only = []string{"flod"} },
		"needs --baseline-binary": func(c *Config) { c.Only = []string{loneRow} },
		`--beside has "any"`:      func(c *Config) { c.Beside = []string{"any"} },
		"--beside needs":          func(c *Config) { c.Beside = nil },
	} {
		config := DefaultConfig()
		change(&config)
		if err := config.check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
