package api

import (
	"context"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
)

// Actor returns who made a call, for services that are implemented elsewhere.
func Actor(ctx context.Context) catalog.Actor { return actorOf(caller(ctx)) }
