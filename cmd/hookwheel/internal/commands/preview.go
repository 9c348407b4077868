package commands

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

func previewEndpoint() *cobra.Command {
	v := verb{
		use: "preview ENDPOINT EVENT", args: []string{"id", "event"},
		short:   "Try a filter and transform on a stored event, and send nothing",
		example: "  hookwheel endpoint preview slack evt_06gz3k9qw8000003p1c7vh4m2r --transform-file slack.js",
		flags: []fields.Flag{
			fields.New("filter", "try this CEL `expression` in place of the saved one").Source(),
			fields.New("transform", "try this `JavaScript` in place of the saved one").Source(),
		},
	}
	return newCommand(v, func(s *session, request *hookwheelv1.PreviewEndpointRequest) error {
		response, err := bind(api.NewEndpointServiceClient, api.EndpointServiceClient.PreviewEndpoint)(s, request)
		if err == nil {
			err = view[*hookwheelv1.PreviewEndpointResponse](showPreview).render(s, response)
		}
		switch response.GetResult() {
		case hookwheelv1.PreviewResult_PREVIEW_RESULT_FILTER_ERROR:
			return fmt.Errorf("the filter cannot be evaluated: %s", show.Safe(response.GetDetail()))
		case hookwheelv1.PreviewResult_PREVIEW_RESULT_TRANSFORM_ERROR:
			return fmt.Errorf("the transform failed: %s", show.Safe(response.GetDetail()))
		default:
			return err
		}
	})
}

func showPreview(s *session, response *hookwheelv1.PreviewEndpointResponse) error {
	switch request := response.GetPayload(); response.GetResult() {
	case hookwheelv1.PreviewResult_PREVIEW_RESULT_SENT:
		s.out.Line("%s %s", request.GetMethod(), requestTarget(request))
		s.out.Headers("", request.GetHeaders())
		s.out.Line("")
		s.out.Data(request.GetBody())
	case hookwheelv1.PreviewResult_PREVIEW_RESULT_NO_MATCH, hookwheelv1.PreviewResult_PREVIEW_RESULT_TRANSFORM_SKIPPED,
		hookwheelv1.PreviewResult_PREVIEW_RESULT_UNSENDABLE:
		s.out.Line("Nothing would be sent: %s.", response.GetDetail())
	default:
	}
	return nil
}
