package catalog

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/mask"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// hidingChange has the paths of the fields that an apply starts and ends hiding.
type hidingChange struct{ starts, ends []string }

// compareHiding finds the marks whose coming or going changes what a reader
// sees. That leaves out fields with no value, and those that are always masked whole.
func compareHiding[M versioned](before, after M, oldMarks, newMarks []string) hidingChange {
	if before.GetId() == "" || slices.Equal(oldMarks, newMarks) {
		return hidingChange{}
	}
	// shownIn returns the marks that are not among others, and that would hide something in settings.
	shownIn := func(settings M, marks, others []string) []string {
		settings = proto.CloneOf(settings)
		mask.Settings(settings, nil)
		shown := describe(settings)
		return slices.DeleteFunc(slices.Clone(marks), func(path string) bool {
			return slices.Contains(others, path) || shown[path] == "" || shown[path] == mask.Masked
		})
	}
	return hidingChange{starts: shownIn(before, newMarks, oldMarks), ends: shownIn(after, oldMarks, newMarks)}
}

func (h hidingChange) isEmpty() bool { return len(h.starts)+len(h.ends) == 0 }

// addTo adds the change of hiding to the changes of values, which are in order of their paths. The side that
// is not hidden is described and not quoted, since plans end up in logs.
func (h hidingChange) addTo(changes []*hookwheelv1.FieldChange) []*hookwheelv1.FieldChange {
	for _, path := range slices.Concat(h.starts, h.ends) {
		i, valueChanges := slices.BinarySearchFunc(changes, path, func(change *hookwheelv1.FieldChange, path string) int {
			return strings.Compare(change.Field, path)
		})
		words := "(another value, not hidden)"
		if !valueChanges {
			words = "(the same value, not hidden)"
			changes = slices.Insert(changes, i, &hookwheelv1.FieldChange{Field: path, Before: mask.Masked, After: mask.Masked})
		}
		if slices.Contains(h.starts, path) {
			changes[i].Before = words
		} else {
			changes[i].After = words
		}
	}
	return changes
}
