package targets

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/hookwheel/hookwheel/bench/load"
)

// Trial is one scenario's outcome in one round.
type Trial struct {
	Scenario      string  `json:"scenario"`
	Round         int     `json:"round"`
	WindowSeconds float64 `json:"window_seconds"`
	load.Outcome
	Fault string `json:"fault,omitempty"`
}

// record has the trials so far and, if it has a path, keeps them there as lines of JSON.
type record struct {
	path   string
	trials []Trial
}

func openRecord(path string) (*record, error) {
	r := &record{path: path}
	if path == "" {
		return r, nil
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var trial Trial
		if err := decoder.Decode(&trial); err != nil {
			return nil, fmt.Errorf("%s, trial %d: %w", path, len(r.trials)+1, err)
		}
		if trial.Scenario == "" {
			return nil, fmt.Errorf("%s is not a record of trials: entry %d names no scenario", path, len(r.trials)+1)
		}
		r.trials = append(r.trials, trial)
	}
	return r, nil
}

func (r *record) lastRound() (round int) {
	for _, trial := range r.trials {
		round = max(round, trial.Round)
	}
	return round
}

func (r *record) add(trial Trial) error {
	if r.trials = append(r.trials, trial); r.path == "" {
		return nil
	}
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(trial), file.Close())
}
