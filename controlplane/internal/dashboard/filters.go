package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/form"
	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/words"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// parameters read a list's filter from its URL, and keep the first mistake.
type parameters struct {
	url.Values
	err error
}

func (v *visit) parameters() *parameters { return &parameters{Values: v.r.URL.Query()} }

func (p *parameters) refuse(name string, err error) {
	if err != nil && p.err == nil {
		p.err = invalid(name, "%v", err)
	}
}

func (p *parameters) texts(name string) (texts []string) {
	for _, text := range p.Values[name] {
		if text = strings.TrimSpace(text); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func (p *parameters) time(name string) *timestamppb.Timestamp {
	if p.Get(name) == "" {
		return nil
	}
	at, err := words.ParseTime(p.Get(name))
	p.refuse(name, err)
	return at
}

func enums[E interface {
	~int32
	protoreflect.Enum
}](p *parameters, name string) (values []E) {
	for _, slug := range p.texts(name) {
		number, err := form.EnumNumber(E(0).Descriptor(), slug)
		p.refuse(name, err)
		values = append(values, E(number))
	}
	return values
}

// search tells an id of the given kind from a provider's id, which is the idempotency key.
func (p *parameters) search(kind ids.Kind) (own, providers []string) {
	for _, text := range p.texts("q") {
		if _, isID := kind.Parse(text); isID {
			own = append(own, text)
		} else {
			providers = append(providers, text)
		}
	}
	return own, providers
}

func (p *parameters) eventFilter() *hookwheelv1.EventFilter {
	filter := &hookwheelv1.EventFilter{
		Channels: p.texts("channel"),
		Types:    p.texts("type"),
		Statuses: enums[hookwheelv1.EventStatus](p, "status"),
		Since:    p.time("since"),
		Until:    p.time("until"),
	}
	filter.Ids, filter.IdempotencyKeys = p.search(ids.Event)
	return filter
}

func (p *parameters) jobFilter() *hookwheelv1.JobFilter {
	filter := &hookwheelv1.JobFilter{Statuses: enums[hookwheelv1.DeliveryStatus](p, "status"), Since: p.time("since"), Until: p.time("until")}
	filter.Ids, filter.IdempotencyKeys = p.search(ids.Job)
	return filter
}

func (p *parameters) deliveryFilter() *hookwheelv1.DeliveryFilter {
	filter := &hookwheelv1.DeliveryFilter{
		Ids:           p.texts("id"),
		Channels:      p.texts("channel"),
		Endpoints:     p.texts("endpoint"),
		EventTypes:    p.texts("type"),
		Replays:       p.texts("replay"),
		JobsOnly:      p.Get("jobs") != "",
		Statuses:      enums[hookwheelv1.DeliveryStatus](p, "status"),
		StatusReasons: enums[hookwheelv1.StatusReason](p, "cause"),
		Since:         p.time("since"),
		Until:         p.time("until"),
	}
	for _, text := range p.texts("code") {
		code, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			p.refuse("code", fmt.Errorf("%.64q is not an HTTP status; 0 means no answer", text))
		}
		filter.StatusCodes = append(filter.StatusCodes, int32(code))
	}
	return filter
}

// listed shows a list. If the list's filter was refused, it shows the filter with the reason above it.
func (v *visit) listed(page, title string, data any, err error) error {
	if err != nil {
		if !v.Filtered() || statusOf(connect.CodeOf(err)) == http.StatusServiceUnavailable {
			return err
		}
		v.noteError(err)
	}
	return v.render(page, title, data)
}

// filteredList shows what list answers, or the mistake in the parameters from which request was made.
func filteredList[Request, Response any](v *visit, p *parameters, page, title string, list func(context.Context, *Request) (*Response, error), request *Request) error {
	var response *Response
	if p.err == nil {
		response, p.err = list(v.ctx, request)
	}
	return v.listed(page, title, response, p.err)
}

// choices are the values that filters offer.
type choices struct {
	EventStatus, DeliveryStatus protoreflect.EnumDescriptor
}

// Choices is for templates.
func (*visit) Choices() choices {
	return choices{hookwheelv1.EventStatus(0).Descriptor(), hookwheelv1.DeliveryStatus(0).Descriptor()}
}

// TypedTime returns a time in the URL as its input takes it, or as it is if it is no time.
func (v *visit) TypedTime(name string) string {
	at, err := words.ParseTime(v.Typed(name))
	if err != nil {
		return v.Typed(name)
	}
	return strings.TrimSuffix(words.Time("2006-01-02T15:04:05", at), ":00")
}

// Period describes the time filter in the URL.
func (v *visit) Period() string {
	since, until := strings.Replace(v.TypedTime("since"), "T", " ", 1), strings.Replace(v.TypedTime("until"), "T", " ", 1)
	switch {
	case since != "" && until != "":
		return since + " to " + until
	case since != "":
		return "From " + since
	case until != "":
		return "Before " + until
	}
	return "Any time"
}

// TypedAll returns every value that a parameter has in the URL.
func (v *visit) TypedAll(name string) []string { return v.parameters().texts(name) }
