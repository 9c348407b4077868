package catalog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// declared is the settings of a channel or an endpoint.
type declared interface {
	proto.Message
	named
	GetEtag() string
}

// applied is the stored record of a channel or an endpoint.
type applied[M declared] interface {
	GetSettings() M
	GetProvenance() *record.Provenance
	MarshalVT() ([]byte, error)
}

// objectKind is what applying a channel and applying an endpoint do not share.
type objectKind[M declared, R applied[M]] struct {
	name          string
	create        func(settings M) (R, error)
	update        func(id string, edit Edit[M]) (R, error)
	setProvenance func(saved R, from *record.Provenance)
	difference    func(saved R, hidden []string) []*hookwheelv1.FieldChange
}

// applyObject makes old, which is nil if there is none, agree with the settings at path.
func applyObject[M declared, R applied[M]](a *applier, path string, settings M, old R, kind objectKind[M, R]) error {
	before, formerly := old.GetSettings(), old.GetProvenance()
	secrets, err := a.restoreSecrets(path, settings, before, formerly)
	if err != nil {
		return err
	}
	var saved R
	isNew := before.GetId() == ""
	if isNew {
		saved, err = kind.create(settings)
	} else {
		saved, err = kind.update(before.GetId(), replacement(before, settings))
	}
	if err != nil {
		return err
	}
	after, from := saved.GetSettings(), a.provenance(isNew, formerly, secrets)
	if after.GetEtag() == before.GetEtag() {
		a.response.Unchanged++
	} else {
		a.changed(createOrUpdate(isNew), kind.name, after, from, kind.difference(saved, slices.Concat(secrets, formerly.GetSecretFields())))
	}
	if proto.Equal(from, formerly) {
		return nil
	}
	if err := a.scope.keepHidden(after.GetId(), formerly, from); err != nil {
		return err
	}
	kind.setProvenance(saved, from)
	return a.scope.tx.save(objectPrefix+after.GetId(), saved)
}
