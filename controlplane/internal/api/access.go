package api

import (
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/grpcreflect/v2"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	rpc "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// This file says all that each role may do on the control plane. Publishers and
// listeners work on the data plane, and may do nothing here.

const (
	admin    = hookwheelv1.Role_ROLE_ADMIN
	operator = hookwheelv1.Role_ROLE_OPERATOR
	viewer   = hookwheelv1.Role_ROLE_VIEWER
)

// access is who may call a procedure. The zero value lets nobody.
type access struct {
	roles []hookwheelv1.Role
	// wholeProject bars keys that are confined to channels. Where it is false,
	// the handler shows such a key only what belongs to its channels.
	wholeProject bool
}

// accessTo must list every procedure: one that it does not is closed to all.
func accessTo(procedure string) access {
	if serviceOf(procedure) == rpc.ClusterServiceName {
		return access{roles: []hookwheelv1.Role{admin}}
	}
	switch procedure {
	case rpc.ProjectServiceCreateProjectProcedure,
		rpc.ProjectServiceDeleteProjectProcedure,
		rpc.KeyServiceCreateKeyProcedure,
		rpc.KeyServiceGetKeyProcedure,
		rpc.KeyServiceListKeysProcedure,
		rpc.KeyServiceDeleteKeyProcedure:
		return access{roles: []hookwheelv1.Role{admin}}

	case rpc.ProjectServiceUpdateProjectProcedure,
		rpc.ProjectServiceGetProjectSecretProcedure,
		rpc.ProjectServiceRotateProjectSecretProcedure,
		rpc.ConfigServiceApplyConfigProcedure,
		rpc.ChannelServiceCreateChannelProcedure:
		return access{roles: []hookwheelv1.Role{admin, operator}, wholeProject: true}

	case rpc.ChannelServiceUpdateChannelProcedure,
		rpc.ChannelServiceDeleteChannelProcedure,
		rpc.ChannelServiceRotateChannelTokenProcedure,
		rpc.ChannelServiceAcceptRejectionsProcedure,
		rpc.EndpointServiceCreateEndpointProcedure,
		rpc.EndpointServiceUpdateEndpointProcedure,
		rpc.EndpointServiceDeleteEndpointProcedure,
		rpc.EndpointServicePauseEndpointProcedure,
		rpc.EndpointServiceResumeEndpointProcedure,
		rpc.EndpointServiceGetEndpointSecretProcedure,
		rpc.EndpointServicePreviewEndpointProcedure,
		rpc.EndpointServiceRotateEndpointSecretProcedure,
		rpc.ReplayServiceCreateReplayProcedure,
		rpc.ReplayServiceCancelReplayProcedure,
		rpc.DeliveryServiceRetryDeliveryProcedure,
		rpc.DeliveryServiceCancelDeliveriesProcedure,
		rpc.EndpointServiceTestEndpointProcedure:
		return access{roles: []hookwheelv1.Role{admin, operator}}

	case rpc.JobServiceGetJobProcedure,
		rpc.ProjectServiceGetUsageProcedure,
		rpc.StatsServiceGetActivityProcedure,
		rpc.StatsServiceListTroubledEndpointsProcedure,
		rpc.StatsServiceListDeadLetterGroupsProcedure,
		rpc.ConfigServiceExportConfigProcedure,
		rpc.AuditServiceListAuditEntriesProcedure,
		rpc.JobServiceListJobsProcedure:
		return access{roles: []hookwheelv1.Role{admin, operator, viewer}, wholeProject: true}

	case rpc.ProjectServiceGetProjectProcedure,
		rpc.ProjectServiceListProjectsProcedure,
		rpc.ChannelServiceGetChannelProcedure,
		rpc.ChannelServiceListChannelsProcedure,
		rpc.ChannelServiceListRejectionsProcedure,
		rpc.EndpointServiceGetEndpointProcedure,
		rpc.EndpointServiceListEndpointsProcedure,
		rpc.EndpointServiceGetEndpointStatsProcedure,
		rpc.StatsServiceBatchGetEndpointStatsProcedure,
		rpc.EventServiceGetEventProcedure,
		rpc.EventServiceListEventsProcedure,
		rpc.EventServiceGetEventPayloadProcedure,
		rpc.EventServiceTailEventsProcedure,
		rpc.ReplayServiceGetReplayProcedure,
		rpc.ReplayServiceListReplaysProcedure,
		rpc.DeliveryServiceGetDeliveryProcedure,
		rpc.DeliveryServiceListDeliveriesProcedure,
		rpc.DeliveryServiceGetAttemptProcedure,
		rpc.DeliveryServiceCountDeliveriesProcedure:
		return access{roles: []hookwheelv1.Role{admin, operator, viewer}}
	}
	return access{}
}

// needsNoKey reports whether a procedure is open to all. Reflection shows only
// the schema.
func needsNoKey(procedure string) bool {
	service := serviceOf(procedure)
	return service == grpcreflect.ReflectV1ServiceName || service == grpcreflect.ReflectV1AlphaServiceName
}

func authorize(key *routing.Key, procedure string) error {
	allowed := accessTo(procedure)
	method := procedure[strings.LastIndexByte(procedure, '/')+1:]
	if !slices.Contains(allowed.roles, key.Role) {
		return connect.Errorf(connect.CodePermissionDenied, "%s is for the roles %v, and this key has %v", method, allowed.roles, key.Role)
	}
	if allowed.wholeProject && len(key.Channels) > 0 {
		return connect.Errorf(connect.CodePermissionDenied, "%s concerns the whole project, and this key is confined to some channels", method)
	}
	return nil
}

func actorOf(key *routing.Key) catalog.Actor {
	actor := catalog.ActorOf(key)
	if key.Role != admin {
		// Trying names would tell an operator which other projects exist.
		actor.Locked = []string{"egress", "name", "monthly_traffic_limit_bytes", "ingest_limit_per_second"}
	}
	return actor
}

func seesAllProjects(key *routing.Key) bool { return key.Role == admin }

func seesIngestURLs(key *routing.Key) bool { return key.Role == admin || key.Role == operator }

// serviceOf returns the "package.Service" of "/package.Service/Method".
func serviceOf(procedure string) string {
	service, _, _ := strings.Cut(strings.TrimPrefix(procedure, "/"), "/")
	return service
}
