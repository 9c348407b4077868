package catalog

import hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"

// AuditCluster records a change to the cluster, which belongs to no project, in
// the default project's audit log. The node is nil if none is concerned.
func (tx *Tx) AuditCluster(actor Actor, action string, node *hookwheelv1.Node) error {
	s, err := tx.Scope(actor, DefaultProject)
	if err != nil {
		return err
	}
	return s.audit(action, clusterObject{node}, nil)
}

// clusterObject is a node as an object of the catalog.
type clusterObject struct{ *hookwheelv1.Node }

func (clusterObject) GetLabels() map[string]string { return nil }
