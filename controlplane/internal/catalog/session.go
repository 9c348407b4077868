package catalog

import (
	"bytes"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// maxSignOuts is how many signed-out sessions are listed for one key. The oldest
// is dropped by count and not by time, so that a wrong clock cannot revive one.
const maxSignOuts = 256

// Session names one dashboard session. Only those that were signed out are
// stored, so signing in needs no leader.
type Session struct {
	Key     ids.ID
	ID      []byte
	Expires time.Time
}

// SignOut ends a session for good. If it returns nil, every node in contact
// refuses the session.
func (c *Catalog) SignOut(ctx context.Context, session Session) error {
	key := ids.Key.Format(session.Key)
	return c.Update(ctx, func(tx *Tx) error {
		ended := tx.signOuts(key)
		if tx.Get(objectPrefix+key) == nil || session.isAmong(ended) {
			return nil
		}
		ended.Sessions = append(ended.Sessions, &record.Session{Id: session.ID, ExpireTime: timestamppb.New(session.Expires)})
		slices.SortFunc(ended.Sessions, func(a, b *record.Session) int { return a.ExpireTime.AsTime().Compare(b.ExpireTime.AsTime()) })
		if len(ended.Sessions) > maxSignOuts {
			ended.CutoffTime, ended.Sessions = ended.Sessions[0].ExpireTime, ended.Sessions[1:]
		}
		return tx.save(signOutsKey(key), ended)
	})
}

// SignedOut reports whether this node's replica has a session as signed out.
func (c *Catalog) SignedOut(session Session) (signedOut bool, err error) {
	err = c.View(func(tx *Tx) error {
		signedOut = session.isAmong(tx.signOuts(ids.Key.Format(session.Key)))
		return nil
	})
	return signedOut, err
}

func (tx *Tx) signOuts(key string) *record.SignOuts {
	ended := new(record.SignOuts)
	tx.store.fail(ended.UnmarshalVT(tx.Get(signOutsKey(key))))
	return ended
}

func (s Session) isAmong(ended *record.SignOuts) bool {
	return !s.Expires.After(ended.CutoffTime.AsTime()) ||
		slices.ContainsFunc(ended.Sessions, func(listed *record.Session) bool { return bytes.Equal(listed.Id, s.ID) })
}
