package mask

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// NothingStored is the message for a mask that has no stored value to restore.
const NothingStored = Masked + " stands for a hidden value, but none is stored here; give the real one"

// PartlyMasked is the message for a mask inside a longer value, which would be saved as stars.
const PartlyMasked = Masked + " keeps the stored value only if it stands alone; give the whole value, or only " + Masked

// Refusal says why a mask in some settings cannot be replaced.
type Refusal struct{ Field, Problem string }

// Restore replaces each mask in the marked fields of settings with the value in
// stored, whichever role the mask was shown to. It refuses any other mask, so
// that none is ever saved.
func Restore(settings, stored proto.Message) *Refusal {
	return restore(settings.ProtoReflect(), stored.ProtoReflect(), "")
}

func restore(settings, stored protoreflect.Message, prefix string) (refusal *Refusal) {
	fields := settings.Descriptor().Fields()
	for i := 0; i < fields.Len() && refusal == nil; i++ {
		field := fields.Get(i)
		if !settings.Has(field) {
			continue
		}
		path, value, old := prefix+field.TextName(), settings.Get(field), stored.Get(field)
		switch mark := markOf(field); {
		case mark == unmarked && field.Message() != nil && field.Cardinality() != protoreflect.Repeated:
			refusal = restore(value.Message(), old.Message(), path+".")
		case mark == unmarked:
			// Nothing says which stored item of a list or map an item is, so a mask in one is refused.
			for _, item := range innerMessages(field, value) {
				refusal = cmp.Or(refusal, restore(item, item.Type().Zero(), path+"."))
			}
		case field.IsMap():
			refusal = restoreMap(path, value.Map(), old.Map())
		case field.IsList():
			refusal = restoreList(path, value.List(), old.List())
		case value.String() == Masked && old.String() == "":
			refusal = &Refusal{path, NothingStored}
		case value.String() == Masked, mark == urlSetting && IsShownURL(value.String(), old.String()):
			settings.Set(field, old)
		case mark == urlSetting && strings.Contains(value.String(), Masked):
			// Hidden credentials are never moved into a different URL.
			refusal = &Refusal{path, Masked + " stands for hidden credentials; a new URL must have the real ones"}
		case mark == writeOnly && IsPartlyMasked(value.String(), old.String()):
			refusal = &Refusal{path, PartlyMasked}
		}
	}
	return refusal
}

// maskAsWord matches a mask in place of a whole part of a value, as in "Bearer ***" or "ann:***".
var maskAsWord = regexp.MustCompile(`(^|[\s:=])\*{3}($|[\s:@&;,])`)

// IsPartlyMasked reports whether a text has a mask inside it. One that is stored already, stars and all, has not.
// Where nothing is stored no mask was shown, so stars count as one only if they are a word of their own.
func IsPartlyMasked(text, stored string) bool {
	return text != Masked && text != stored && strings.Contains(text, Masked) && (stored != "" || maskAsWord.MatchString(text))
}

// storedHeader returns the value of the header with a name, in any case.
func storedHeader(stored protoreflect.Map, name string) string {
	for key, value := range stored.Range {
		if strings.EqualFold(key.String(), name) {
			return value.String()
		}
	}
	return ""
}

func restoreMap(path string, entries, stored protoreflect.Map) *Refusal {
	for key, entry := range entries.Range {
		var old string
		if stored.Has(key) {
			old = stored.Get(key).String()
		}
		switch field := path + "[" + key.String() + "]"; {
		case strings.Contains(entry.String(), Masked) && IsPartlyMasked(entry.String(), cmp.Or(old, storedHeader(stored, key.String()))):
			return &Refusal{field, PartlyMasked}
		case entry.String() != Masked:
		case old == "":
			return &Refusal{field, NothingStored}
		default:
			entries.Set(key, stored.Get(key))
		}
	}
	return nil
}

func restoreList(path string, items, stored protoreflect.List) *Refusal {
	old := make([]string, max(stored.Len(), items.Len()))
	for i := range stored.Len() {
		old[i] = stored.Get(i).String()
	}
	for i := range items.Len() {
		switch field := fmt.Sprintf("%s[%d]", path, i); {
		case IsPartlyMasked(items.Get(i).String(), old[i]) && !slices.Contains(old, items.Get(i).String()):
			return &Refusal{field, PartlyMasked}
		case items.Get(i).String() != Masked:
		case items.Len() < stored.Len():
			// Restoring by position would keep the old secret when a rotation ends.
			return &Refusal{field, fmt.Sprintf("%s could stand for any of the %d stored secrets; give the real one", Masked, stored.Len())}
		case i >= stored.Len():
			return &Refusal{field, NothingStored}
		default:
			items.Set(i, stored.Get(i))
		}
	}
	return nil
}
