package sched

// Owner is who a shared thing is charged to. Projects get equal shares, then the channels of a
// project, and then the endpoints of a channel. Any part may be zero.
type Owner struct {
	Project, Channel, Endpoint [16]byte
	// Class, unless it is zero, adds a level: all of a project's owners with this class get one
	// channel's share together, and their channels divide that.
	Class Class
}

// OwnerBytes is the length of an encoded Owner.
const OwnerBytes = 3*16 + 1

// Append adds the owner's encoding to dst.
func (o *Owner) Append(dst []byte) []byte {
	return append(append(append(append(dst, o.Project[:]...), o.Channel[:]...), o.Endpoint[:]...), byte(o.Class))
}

// DecodeOwner reads the first OwnerBytes of encoded.
func DecodeOwner(encoded []byte) Owner {
	return Owner{Project: [16]byte(encoded), Channel: [16]byte(encoded[16:]), Endpoint: [16]byte(encoded[32:]), Class: Class(encoded[48])}
}

// The levels of the tree of owners, below its root.
const (
	projectLevel = iota + 1
	middleLevel
	leafLevel
)

// place names one entry of that tree.
type place struct {
	owner Owner
	level uint8
}

func (p place) parent() place {
	above := place{Owner{Project: p.owner.Project}, p.level - 1}
	if above.level == middleLevel {
		if above.owner.Class = p.owner.Class; p.owner.Class == 0 {
			above.owner.Channel = p.owner.Channel
		}
	}
	return above
}
