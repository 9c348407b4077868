package httpapi

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	maxURLBytes    = 8 << 10
	maxMethodBytes = 32
	// resolveTimeout keeps a slow name server from delaying a submission. The
	// address is checked again before every attempt.
	resolveTimeout = 2 * time.Second
)

func (s *Server) admitJob(a *admission, h *fasthttp.RequestHeader) *refusal {
	if r := s.allow(a, h, authz.SubmitJobs); r != nil {
		return r
	}
	return admitDocument(a, h)
}

func (s *Server) admitJobRead(a *admission, h *fasthttp.RequestHeader) *refusal {
	return s.allow(a, h, authz.ReadJobs)
}

func (s *Server) admitJobCancel(a *admission, h *fasthttp.RequestHeader) *refusal {
	return s.allow(a, h, authz.CancelJobs)
}

// jobMembers is a job as it was sent.
type jobMembers struct {
	url, method, idempotencyKey, timeout, retry, storeResponse, deliverAt value
	payload
}

func (m *jobMembers) fields() []field {
	return append([]field{
		{"url", &m.url}, {"method", &m.method}, {"idempotency_key", &m.idempotencyKey}, {"timeout", &m.timeout},
		{"retry", &m.retry}, {"store_response", &m.storeResponse}, {"deliver_at", &m.deliverAt},
	}, m.payload.fields()...)
}

func (s *Server) submitJob(x *exchange) *refusal {
	members, r := readJobMembers(x.body.bytes)
	if r != nil {
		return r
	}
	job := &accept.Job{Project: x.project, Trace: x.span.Stored}
	if r := readJobRequest(&job.Request, members, x.project); r != nil {
		return r
	}
	if r := s.readJobOptions(job, members); r != nil {
		return r
	}
	if r := adoptKeyHeader(job, &x.http.Request.Header); r != nil {
		return r
	}
	if members.deliverAt.absent() {
		if job.DeliverAt, r = s.schedule(string(x.http.Request.Header.Peek("Deliver-At")), x.project); r != nil {
			return r.in("Deliver-At")
		}
	}
	// Last, because it may ask a name server.
	if job.URL, r = s.readJobURL(members.url, x.project); r != nil {
		return r.in("url")
	}
	receipt, err := s.config.Store.AcceptJob(job)
	if err != nil {
		return s.notStored(err)
	}
	x.writeReceipt(fasthttp.StatusAccepted, ids.Job, receipt)
	return nil
}

func readJobMembers(body []byte) (*jobMembers, *refusal) {
	var members jobMembers
	var problem *refusal
	d := newDocument(body)
	if r := d.readRoot(func() (err error) {
		problem, err = d.object(members.fields())
		return err
	}); r != nil {
		return nil, r
	}
	return &members, problem
}

func readJobRequest(request *event.Request, m *jobMembers, project *routing.Project) (r *refusal) {
	if request.Method, r = readMethod(m.method); r != nil {
		return r.in("method")
	}
	if request.Body, r = m.readBody(); r != nil {
		return r
	}
	compiled := target.Config{HeaderPrefix: project.HeaderPrefix, IdempotencyKey: hookwheelv1.IdempotencyKeyMode_IDEMPOTENCY_KEY_MODE_OFF}
	request.Headers, r = m.appendHeaders(nil, func(name, value []byte) *refusal {
		if err := event.CheckMethodOverride(name, value); err != nil {
			return invalid("%v", err)
		}
		if compiled.Reserved(string(name)) {
			return invalid("%s is reserved: Hookwheel sets it on every attempt", quote(name))
		}
		return nil
	})
	return r
}

func readMethod(v value) ([]byte, *refusal) {
	text, r := v.label(maxMethodBytes)
	switch {
	case r != nil:
		return nil, r
	case text == "":
		return []byte(fasthttp.MethodPost), nil
	}
	if err := event.CheckMethod(text); err != nil {
		return nil, invalid("%v; use one such as %s", err, usualMethods)
	}
	return []byte(strings.ToUpper(text)), nil
}

func (s *Server) readJobOptions(job *accept.Job, m *jobMembers) (r *refusal) {
	if job.IdempotencyKey, r = m.idempotencyKey.label(maxKeyBytes); r != nil {
		return r.in("idempotency_key")
	}
	if job.StoreResponse, r = m.storeResponse.boolean(true); r != nil {
		return r.in("store_response")
	}
	if job.DeliverAt, r = s.scheduleValue(m.deliverAt, job.Project); r != nil {
		return r.in("deliver_at")
	}
	if job.Timeout, r = readTimeout(m.timeout); r != nil {
		return r.in("timeout")
	}
	if job.Retry, r = readRetry(m.retry); r != nil {
		return r.in("retry")
	}
	if _, _, err := job.Project.JobRetry(job.Retry, job.Timeout); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func readTimeout(v value) (time.Duration, *refusal) {
	if v.absent() {
		return 0, nil
	}
	timeout, r := v.duration()
	if r == nil && timeout <= 0 {
		// From here on, zero means that there is none.
		return 0, invalid("must be from %v to %v, not %v", routing.MinTimeout, routing.MaxTimeout, timeout)
	}
	return timeout, r
}

// adoptKeyHeader takes the key from where a publish has it. Ignoring it there
// would let a retry make a second job.
func adoptKeyHeader(job *accept.Job, h *fasthttp.RequestHeader) (r *refusal) {
	if job.IdempotencyKey == "" {
		job.IdempotencyKey, r = toLabel(h.Peek("Idempotency-Key"), maxKeyBytes)
	}
	return r.in("Idempotency-Key")
}

func (s *Server) readJobURL(v value, project *routing.Project) (string, *refusal) {
	text, r := v.bytes()
	switch {
	case r != nil:
		return "", r
	case len(text) == 0:
		return "", invalid("is required")
	case len(text) > maxURLBytes:
		return "", invalid("is %d bytes long; the limit is %d", len(text), maxURLBytes)
	}
	url := string(text)
	if _, err := target.ParseURL(url); err != nil {
		return "", invalid("%v", err)
	}
	ctx, cancel := context.WithTimeout(s.ctx, resolveTimeout)
	defer cancel()
	if err := s.config.Guard.CheckURL(ctx, project.Egress, url, s.config.Resolver); err != nil {
		return "", invalid("%v", err)
	}
	return url, nil
}

func (s *Server) readJob(x *exchange) *refusal { return s.answerJob(x, s.config.Store.Job) }

func (s *Server) cancelJob(x *exchange) *refusal {
	return s.answerJob(x, func(ctx context.Context, project, id ids.ID) (*hookwheelv1.Job, error) {
		return s.config.Store.CancelJob(ctx, x.key, project, id)
	})
}

func (s *Server) answerJob(x *exchange, call func(ctx context.Context, project, id ids.ID) (*hookwheelv1.Job, error)) *refusal {
	id, ok := ids.Job.Parse(string(x.argument))
	if !ok {
		return notFound("job %s not found: a job's id is %s and 26 characters", quote(x.argument), ids.Job)
	}
	job, err := call(s.ctx, x.project.ID, id)
	if errors.Is(err, event.ErrNotFound) {
		return notFound("job %s not found in project %s", quote(x.argument), quote(x.project.Name))
	}
	if err != nil {
		return unavailable("the job cannot be reached now, so ask again: %v", err)
	}
	reader := mask.Reader{Trusted: authz.Allows(x.key, authz.SubmitJobs)}
	reader.Mask(job)
	answer, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(job)
	if err != nil {
		return refuse(fasthttp.StatusInternalServerError, "the job cannot be shown: %v", err)
	}
	writeJSON(&x.http.Response, fasthttp.StatusOK, answer)
	return nil
}
