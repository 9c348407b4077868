package catalog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// applied is the stored record of a channel or an endpoint.
type applied[M versioned] interface {
	GetSettings() M
	GetProvenance() *record.Provenance
	encodable
}

// objectKind is what applying a channel and applying an endpoint do not share.
type objectKind[M versioned, R applied[M]] struct {
	name          string
	create        func(settings M) (R, error)
	update        func(id string, edit Edit[M]) (R, error)
	setProvenance func(saved R, from *record.Provenance)
	difference    func(saved R, hidden []string) []*hookwheelv1.FieldChange
}

// applyObject makes old, which is nil if there is none, agree with the settings at path.
func applyObject[M versioned, R applied[M]](a *applier, path string, settings M, old R, kind objectKind[M, R]) error {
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
	hiding := compareHiding(before, after, formerly.GetSecretFields(), secrets)
	if after.GetEtag() == before.GetEtag() && hiding.isEmpty() {
		// The marks may still differ where they have no effect. Even so, what is
		// reported as unchanged is never written.
		a.response.Unchanged++
		return nil
	}
	fields := kind.difference(saved, slices.Concat(secrets, formerly.GetSecretFields()))
	a.changed(createOrUpdate(isNew), kind.name, after, from, hiding.addTo(fields))
	if proto.Equal(from, formerly) {
		return nil
	}
	if err := a.scope.keepHidden(after.GetId(), formerly, from); err != nil {
		return err
	}
	kind.setProvenance(saved, from)
	// A change of hiding needs a new etag too, since a mask that was read before may no longer stand for the value.
	err = a.scope.tx.saveVersion(saved, after)
	if len(hiding.starts) > 0 && err == nil {
		err = a.scope.audit(kind.name+".hide", after, hiding.starts)
	}
	if len(hiding.ends) > 0 && err == nil {
		err = a.scope.audit(kind.name+".unhide", after, hiding.ends)
	}
	return err
}
