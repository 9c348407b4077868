package api

import (
	"context"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

type channelService struct{ *Server }

func (s channelService) CreateChannel(ctx context.Context, request *hookwheelv1.CreateChannelRequest) (*hookwheelv1.CreateChannelResponse, error) {
	response := new(hookwheelv1.CreateChannelResponse)
	return response, s.update(ctx, ownerOf(request.Project, request.Channel), func(scope *catalog.Scope) error {
		channel, err := scope.CreateChannel(request.Channel)
		if err == nil {
			response.Channel = s.showChannel(channel)
		}
		return err
	})
}

func (s channelService) GetChannel(ctx context.Context, request *hookwheelv1.GetChannelRequest) (*hookwheelv1.GetChannelResponse, error) {
	response := new(hookwheelv1.GetChannelResponse)
	return response, s.view(ctx, request.Project, func(scope *catalog.Scope) error {
		channel, err := scope.Channel(request.Id)
		if err == nil {
			response.Channel = s.showChannel(channel)
		}
		return err
	})
}

func (s channelService) ListChannels(ctx context.Context, request *hookwheelv1.ListChannelsRequest) (*hookwheelv1.ListChannelsResponse, error) {
	wanted, err := listing(ids.Channel, request, request.Filter)
	if err != nil {
		return nil, err
	}
	response := new(hookwheelv1.ListChannelsResponse)
	return response, s.view(ctx, request.Project, func(scope *catalog.Scope) error {
		page := scope.Channels(wanted)
		for _, channel := range page.Items {
			response.Channels = append(response.Channels, s.showChannel(channel))
		}
		response.NextPageToken = pageToken(ids.Channel, page.Next)
		return nil
	})
}

func (s channelService) UpdateChannel(ctx context.Context, request *hookwheelv1.UpdateChannelRequest) (*hookwheelv1.UpdateChannelResponse, error) {
	edit := catalog.Edit[*hookwheelv1.Channel]{Set: request.Channel, Clear: request.Clear, Etag: request.Etag}
	response := new(hookwheelv1.UpdateChannelResponse)
	return response, s.update(ctx, request.Project, func(scope *catalog.Scope) error {
		channel, err := scope.UpdateChannel(request.Id, edit)
		if err == nil {
			response.Channel = s.showChannel(channel)
		}
		return err
	})
}

func (s channelService) DeleteChannel(ctx context.Context, request *hookwheelv1.DeleteChannelRequest) (*hookwheelv1.DeleteChannelResponse, error) {
	return new(hookwheelv1.DeleteChannelResponse), s.update(ctx, request.Project, func(scope *catalog.Scope) error {
		return scope.DeleteChannel(request.Id, request.Etag)
	})
}

func (s channelService) RotateChannelToken(ctx context.Context, request *hookwheelv1.RotateChannelTokenRequest) (*hookwheelv1.RotateChannelTokenResponse, error) {
	response := new(hookwheelv1.RotateChannelTokenResponse)
	return response, s.update(ctx, request.Project, func(scope *catalog.Scope) error {
		channel, err := scope.RotateChannelToken(request.Id)
		if err == nil {
			response.Channel = s.showChannel(channel)
		}
		return err
	})
}
