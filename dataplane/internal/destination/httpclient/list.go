package httpclient

// A connection is in up to two lists at once, each through a link of its own.
const (
	// ownerLink is for its host's list while it is idle, and its watch's while it is in use.
	ownerLink = iota
	// ageLink is for the list of all idle connections.
	ageLink
	linkCount
)

type link struct{ newer, older *conn }

// connList is an intrusive list, so that moving a connection allocates nothing.
type connList struct {
	newest, oldest *conn
	length         int
	link           int
}

func (l *connList) push(c *conn) {
	c.links[l.link] = link{older: l.newest}
	if l.newest != nil {
		l.newest.links[l.link].newer = c
	} else {
		l.oldest = c
	}
	l.newest = c
	l.length++
}

func (l *connList) remove(c *conn) {
	own := c.links[l.link]
	if own.newer != nil {
		own.newer.links[l.link].older = own.older
	} else {
		l.newest = own.older
	}
	if own.older != nil {
		own.older.links[l.link].newer = own.newer
	} else {
		l.oldest = own.newer
	}
	c.links[l.link] = link{}
	l.length--
}
