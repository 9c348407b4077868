package controlplane

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	devKeyName     = "dev-dashboard"
	devKeyLifetime = 12 * time.Hour
)

// SignInLink returns the dashboard's address, with a code that works once.
// Opening it makes an admin key that soon expires, and signs the browser in with it.
func (n *Node) SignInLink() string {
	scheme, addr := "http://", n.ControlAddr()
	if n.config.ControlTLS != (KeyPair{}) {
		scheme = "https://"
	}
	if onEveryInterface(addr) {
		addr = withHost(addr, "localhost")
	}
	return scheme + addr + n.dashboard.Invite(n.replaceDevKey)
}

func (n *Node) replaceDevKey(ctx context.Context) (string, error) {
	token := catalog.NewToken()
	key := &hookwheelv1.Key{Name: new(devKeyName), Role: hookwheelv1.Role_ROLE_ADMIN.Enum(), ExpireTime: timestamppb.New(time.Now().Add(devKeyLifetime))}
	return token, n.inDefaultProject(ctx, func(scope *catalog.Scope) error {
		if err := scope.DeleteKey(devKeyName); err != nil && !errors.Is(err, catalog.ErrNotFound) {
			return err
		}
		_, err := scope.CreateKey(key, token)
		return err
	})
}
