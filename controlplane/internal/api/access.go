package api

import (
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/grpcreflect/v2"

	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// needsNoKey reports whether a procedure is open to all. Reflection shows only
// the schema.
func needsNoKey(procedure string) bool {
	service := serviceOf(procedure)
	return service == grpcreflect.ReflectV1ServiceName || service == grpcreflect.ReflectV1AlphaServiceName
}

func authorize(key *routing.Key, procedure string) error {
	if err := authz.Check(key, authz.Action(procedure)); err != nil {
		return connect.NewError(connect.CodePermissionDenied, err.Error())
	}
	return nil
}

// serviceOf returns the "package.Service" of "/package.Service/Method".
func serviceOf(procedure string) string {
	service, _, _ := strings.Cut(strings.TrimPrefix(procedure, "/"), "/")
	return service
}
