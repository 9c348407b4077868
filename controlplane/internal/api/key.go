package api

import (
	"context"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

type keyService struct{ *Server }

func (s keyService) CreateKey(ctx context.Context, request *hookwheelv1.CreateKeyRequest) (*hookwheelv1.CreateKeyResponse, error) {
	response := &hookwheelv1.CreateKeyResponse{Token: catalog.NewToken()}
	return response, s.update(ctx, ownerOf(request.Project, request.Key), func(scope *catalog.Scope) error {
		key, err := scope.CreateKey(request.Key, response.Token)
		response.Key = key.GetSettings()
		return err
	})
}

func (s keyService) GetKey(ctx context.Context, request *hookwheelv1.GetKeyRequest) (*hookwheelv1.GetKeyResponse, error) {
	response := new(hookwheelv1.GetKeyResponse)
	return response, s.view(ctx, request.Project, func(scope *catalog.Scope) error {
		key, err := scope.Key(request.Id)
		response.Key = key.GetSettings()
		return err
	})
}

func (s keyService) ListKeys(ctx context.Context, request *hookwheelv1.ListKeysRequest) (*hookwheelv1.ListKeysResponse, error) {
	wanted, err := listing(ids.Key, request, request.Filter)
	if err != nil {
		return nil, err
	}
	response := new(hookwheelv1.ListKeysResponse)
	return response, s.view(ctx, request.Project, func(scope *catalog.Scope) error {
		page := scope.Keys(wanted)
		for _, key := range page.Items {
			response.Keys = append(response.Keys, key.Settings)
		}
		response.NextPageToken = pageToken(ids.Key, page.Next)
		return nil
	})
}

func (s keyService) DeleteKey(ctx context.Context, request *hookwheelv1.DeleteKeyRequest) (*hookwheelv1.DeleteKeyResponse, error) {
	return new(hookwheelv1.DeleteKeyResponse), s.update(ctx, request.Project, func(scope *catalog.Scope) error {
		return scope.DeleteKey(request.Id)
	})
}
