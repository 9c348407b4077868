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

// HiddenOfEndpoint returns the paths of the marked fields of the endpoint with
// the given id, even if the actor may not see that endpoint.
func (s *Scope) HiddenOfEndpoint(id string) []string {
	return load[record.Endpoint](s.tx, id).GetProvenance().GetSecretFields()
}

// HiddenOfChannel is HiddenOfEndpoint for a channel.
func (s *Scope) HiddenOfChannel(id string) []string {
	return load[record.Channel](s.tx, id).GetProvenance().GetSecretFields()
}
