package pull

import (
	"bytes"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// maskEchoes masks the credentials that the node knows in a reported response,
// since not every listener does so, and none knows the transform. The channel is
// nil if it is deleted.
func maskEchoes(result *attempt.Result, report *hookwheelv1.AttemptReport, endpoint *routing.Endpoint, channel *routing.Channel) {
	sent := header.FromFields(report.RequestHeaders)
	secrets := mask.NewSecrets()
	defer secrets.Release()
	secrets.AddCustomHeaders(endpoint.CLI.Sending.Headers)
	if channel != nil {
		secrets.AddCustomHeaders(channel.Headers)
	}
	secrets.AddOriginal(sent, nil)
	secrets.AddTransform(endpoint.TransformWords)
	if !report.ResponseChecked || endpoint.Transform != "" {
		secrets.AddURL(report.Url)
	}
	// The node knows neither the values that the listener has masked in its
	// request, nor which headers the transform set.
	knowsAll := endpoint.Transform == "" && !bytes.Contains(sent, []byte(mask.Masked)) && !strings.Contains(report.Url, mask.Masked)
	result.ResponseChecked = report.ResponseChecked || knowsAll
	result.MaskEchoes(secrets, endpoint.CLI.Sending.ResponseLimit)
	if !report.ResponseChecked { // Such a listener's error may quote anything.
		result.Message = strings.ToValidUTF8(string(secrets.Mask([]byte(result.Message))), "")
	}
}
