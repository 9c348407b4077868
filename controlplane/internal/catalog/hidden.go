package catalog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/egress"
)

// This file is about the fields that a configuration has marked as secret,
// whatever their names and values look like.

// Hide masks an object's marked fields in a copy of its settings.
func Hide(settings proto.Message, from *record.Provenance) { hide(settings, from.GetSecretFields()) }

// unhide puts the stored text back in each marked field that holds the mask.
func unhide(settings, old proto.Message, from *record.Provenance) (err error) {
	if len(from.GetSecretFields()) == 0 {
		return nil
	}
	stored := describe(old)
	rewriteTexts(settings.ProtoReflect(), "", func(path, text string) string {
		if err == nil && text == egress.Masked && slices.Contains(from.SecretFields, path) {
			err = unmaskText(path, &text, stored[path])
		}
		return text
	})
	return err
}

// HiddenOfEndpoint returns the paths of the fields that are or were marked in the
// endpoint with the given id, even if it is deleted or the actor may not see it.
func (s *Scope) HiddenOfEndpoint(id string) []string {
	return slices.Concat(load[record.Endpoint](s.tx, id).GetProvenance().GetSecretFields(), s.onceHidden(id))
}

// HiddenOfChannel is HiddenOfEndpoint for a channel.
func (s *Scope) HiddenOfChannel(id string) []string {
	return slices.Concat(load[record.Channel](s.tx, id).GetProvenance().GetSecretFields(), s.onceHidden(id))
}

func (s *Scope) onceHidden(id string) []string {
	var former record.Provenance
	s.tx.store.fail(former.UnmarshalVT(s.tx.Get(hiddenPrefix(s.projectID()) + id)))
	return former.SecretFields
}

// keepHidden remembers the marks that an object loses, since its past attempts
// still hold the values.
func (s *Scope) keepHidden(id string, before, after *record.Provenance) error {
	lost := func(path string) bool { return !slices.Contains(after.GetSecretFields(), path) }
	if !slices.ContainsFunc(before.GetSecretFields(), lost) {
		return nil
	}
	paths := slices.Concat(before.SecretFields, s.onceHidden(id))
	slices.Sort(paths)
	return s.tx.save(hiddenPrefix(s.projectID())+id, &record.Provenance{SecretFields: slices.Compact(paths)})
}

func (s *Scope) forgetHidden() {
	for key := range s.tx.Scan(hiddenPrefix(s.projectID())) {
		s.tx.Delete(key)
	}
}
