package raftlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
	"github.com/hookwheel/hookwheel/raftlog/internal/segment"
)

// Damage stops a host, since the stores that found it can no longer be relied on. The next host is told of the
// damage in its Config, and leaves the damaged files closed. A damaged replica may have lost entries or a
// vote, so its group must first commit the removal of this node. Remove then erases the replica, and the node
// can be added again with an empty one.

// lostLogMarker is an empty file of each replica whose log went with a damaged shared log.
const lostLogMarker = "LOG-LOST"

// Damage says which replicas a damaged file belongs to.
type Damage struct {
	// SharedLog means every replica that is not small. Otherwise it is only Group.
	SharedLog bool    `json:"shared_log,omitempty"`
	Group     GroupID `json:"group"`
	Cause     string  `json:"cause"`
}

// startError is why a replica did not start.
type startError struct {
	group GroupID
	err   error
}

func (e startError) Error() string { return fmt.Sprintf("starting group %d: %v", e.group, e.err) }
func (e startError) Unwrap() error { return e.err }

// MissingReplica returns the error for a replica that should be in the directory and is not.
func (h *Host) MissingReplica(id GroupID) error {
	return disk.Damaged(h.groupPath(id), errors.New("the replica is missing"))
}

// DamageIn returns the damage that stopped the host of dir with err, if erasing replicas would repair it.
func DamageIn(dir string, err error) (Damage, bool) {
	damaged, ok := errors.AsType[*disk.DamageError](err)
	if !ok {
		return Damage{}, false
	}
	damage := Damage{Cause: damaged.Error()}
	if starting, ok := errors.AsType[startError](err); ok {
		damage.Group = starting.group
		return damage, true
	}
	path, _ := filepath.Rel(dir, damaged.Path) // A path that is not in dir matches nothing below.
	top, _, _ := strings.Cut(filepath.ToSlash(path), "/")
	name, _, _ := strings.Cut(top, ".")
	if number, isGroup := strings.CutPrefix(name, groupPrefix); isGroup {
		id, err := strconv.ParseUint(number, 10, 32)
		damage.Group = GroupID(id)
		return damage, err == nil
	}
	damage.SharedLog = name == logDir
	return damage, damage.SharedLog
}

// Damage returns what is left of Config.Damage.
func (h *Host) Damage() []Damage {
	h.damageMu.Lock()
	defer h.damageMu.Unlock()
	return slices.Clone(h.damage)
}

// DamageTo returns the damage that keeps a stored replica from starting.
func (h *Host) DamageTo(id GroupID) (Damage, bool) {
	if h.disk.Exists(h.groupPath(id, lostLogMarker)) {
		return Damage{Group: id, Cause: "its log was in a file that was damaged"}, true
	}
	for _, damage := range h.Damage() {
		if damage.SharedLog && h.sharesLog(id) || !damage.SharedLog && damage.Group == id {
			return damage, true
		}
	}
	return Damage{}, false
}

func (h *Host) sharesLog(id GroupID) bool { return h.disk.Exists(h.groupPath(id, sharedMarker)) }

// forgetDamage follows the removal of a replica. sharedLog says that its entries were in the shared log.
func (h *Host) forgetDamage(id GroupID, sharedLog bool) error {
	h.dropDamage(func(damage Damage) bool { return !damage.SharedLog && damage.Group == id })
	if h.logs.Load() != nil || !sharedLog {
		return nil
	}
	// The removal shows that there are peers to repair from. The shared log is therefore replaced at once, and the
	// other replicas that used it are marked as having lost their logs.
	sharing, err := h.sharingLog()
	for _, other := range sharing {
		err = errors.Join(err, h.disk.WriteFile(h.groupPath(other, lostLogMarker), nil))
	}
	if err != nil {
		return err
	}
	return h.openOrReplaceLogs()
}

// sharingLog returns the stored replicas whose entries are in the shared log.
func (h *Host) sharingLog() ([]GroupID, error) {
	stored, err := h.Stored()
	return slices.DeleteFunc(stored, func(id GroupID) bool {
		return !h.sharesLog(id) || h.disk.Exists(h.groupPath(id, lostLogMarker))
	}), err
}

func (h *Host) dropDamage(repaired func(Damage) bool) {
	h.damageMu.Lock()
	defer h.damageMu.Unlock()
	h.damage = slices.DeleteFunc(h.damage, repaired)
}

// openOrReplaceLogs opens the shared log. A damaged one stays closed while a replica
// still depends on it, and is then replaced by an empty one.
func (h *Host) openOrReplaceLogs() error {
	inLog := func(damage Damage) bool { return damage.SharedLog }
	if slices.ContainsFunc(h.Damage(), inLog) {
		if sharing, err := h.sharingLog(); err != nil || len(sharing) > 0 {
			return err
		}
		if err := segment.Delete(h.disk, h.path(logDir)); err != nil {
			return err
		}
		h.dropDamage(inLog)
	}
	return h.openLogs()
}
