package commands

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// Job returns `hookwheel job`.
func Job() *cobra.Command {
	return noun("job", "Send single requests with retries, and read their outcomes",
		submitJob(),
		newCommand(verb{use: "get JOB", short: "Show a job and its attempts"}, getJob),
		bind(api.NewJobServiceClient, api.JobServiceClient.GetJobPayload).command(verb{
			use: "payload JOB", short: "Print a job's body: byte for byte, but escaped on a terminal",
		}, func(s *session, response *hookwheelv1.GetJobPayloadResponse) error {
			if response.GetExpired() {
				return errPayloadExpired
			}
			s.out.Data(response.GetPayload().GetBody())
			return nil
		}),
		list(bind(api.NewJobServiceClient, api.JobServiceClient.ListJobs), verb{
			short: "List jobs, newest first", flags: historyFilter(idempotencyKeyFilter()),
		}, []show.Column[*hookwheelv1.Job]{
			{Title: "ID", Field: "id"},
			{Title: "CREATED", Field: "create_time"},
			{Title: "STATUS", Field: "delivery.status"},
			{Title: "REASON", Field: "delivery.status_reason"},
			{Title: "ATTEMPTS", Cell: func(job *hookwheelv1.Job) string { return attemptCount(job.GetDelivery()) }},
			{Title: "LAST", Cell: func(job *hookwheelv1.Job) string { return lastResult(job.GetDelivery()) }},
			{Title: "METHOD", Field: "method"},
			{Title: "URL", Field: "url"},
		}),
		newCommand(verb{use: "cancel JOB", short: "Cancel a pending job"}, cancelJob),
	)
}

// jobDocument is the body of POST /v1/jobs.
type jobDocument struct {
	URL            string            `json:"url"`
	Method         string            `json:"method,omitempty"`
	Headers        map[string]string `json:"headers,omitempty"`
	Body           []byte            `json:"body_base64,omitempty"`
	IdempotencyKey string            `json:"idempotency_key,omitempty"`
	Timeout        string            `json:"timeout,omitempty"`
	Retry          json.RawMessage   `json:"retry,omitempty"`
	StoreResponse  bool              `json:"store_response"`
	DeliverAt      *time.Time        `json:"deliver_at,omitempty"`
}

func submitJob() *cobra.Command {
	var sent content
	var storeResponse bool
	command := newCommand(verb{
		use: "submit URL", args: []string{"url"}, short: "Submit a job, and print its id",
		example: `  hookwheel job submit https://partner.example.com/orders --body '{"order": 7}' --retry-schedule 30s,5m,1h`,
		flags: slices.Concat([]fields.Flag{
			fields.New("method", "the HTTP method (default POST)"),
			fields.New("timeout", "limit on one attempt, 1s to 30s (default: the retry preset's)"),
		}, retryFlags(), submissionFlags()),
		check: sent.read,
	}, func(s *session, job *hookwheelv1.Job) error {
		job.StoreResponse = storeResponse
		document, err := encodeJob(job, &sent)
		if err != nil {
			return err
		}
		return submit(s, "/v1/jobs", http.Header{"Content-Type": {"application/json"}}, document)
	})
	command.Flags().BoolVar(&storeResponse, "store-response", true, "keep the start of response bodies")
	sent.addFlags(command, "send a header")
	return command
}

func encodeJob(job *hookwheelv1.Job, sent *content) (encoded []byte, err error) {
	document := jobDocument{
		URL: job.GetUrl(), Method: job.GetMethod(), Headers: map[string]string{}, Body: sent.body,
		IdempotencyKey: job.GetIdempotencyKey(), StoreResponse: job.GetStoreResponse(),
	}
	for _, header := range sent.headers {
		document.Headers[header.Name] = header.Value
	}
	if job.Timeout != nil {
		document.Timeout = job.GetTimeout().AsDuration().String()
	}
	if job.DeliverAt != nil {
		document.DeliverAt = new(job.GetDeliverAt().AsTime())
	}
	if job.Retry != nil {
		if document.Retry, err = (protojson.MarshalOptions{UseProtoNames: true}).Marshal(job.GetRetry()); err != nil {
			return nil, err
		}
	}
	return json.Marshal(document)
}

// getJob asks the data plane for those who can use only that one: publishers,
// and whoever has set --data-url alone.
func getJob(s *session, request *hookwheelv1.GetJobRequest) error {
	if s.client.KnowsControl() {
		_, err := bind(api.NewJobServiceClient, api.JobServiceClient.GetJob).show(s, request, showJob)
		if err == nil || connect.CodeOf(err) != connect.CodePermissionDenied {
			return err
		}
	}
	_, err := callJob(s, http.MethodGet, url.PathEscape(request.GetId()))
	return err
}

func cancelJob(s *session, request *hookwheelv1.GetJobRequest) error {
	job, err := callJob(s, http.MethodPost, url.PathEscape(request.GetId())+"/cancel")
	if status := job.GetDelivery().GetStatus(); err == nil && status != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED {
		return fmt.Errorf("the job was not canceled: its status is %s", show.Enum(status.Descriptor(), status.Number()))
	}
	return err
}

// callJob shows the data plane's answer as the control plane's, so that scripts
// see one form.
func callJob(s *session, method, path string) (*hookwheelv1.Job, error) {
	answer, err := s.client.Data(s.ctx, method, "/v1/jobs/"+path, nil, nil)
	if err != nil {
		return nil, err
	}
	job := new(hookwheelv1.Job)
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(answer, job); err != nil {
		return nil, err
	}
	return job, render(s, showJob, &hookwheelv1.GetJobResponse{Job: job})
}

func showJob(s *session, response *hookwheelv1.GetJobResponse) error {
	s.out.Fields(response.GetJob())
	showAttempts(s, response.GetJob().GetDelivery())
	return nil
}
