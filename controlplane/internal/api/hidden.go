package api

import (
	"context"
	"slices"
	"strings"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/egress"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// This file hides the secrets in history that only the catalog knows to be secret.

// hideURLs cuts the attempts' URLs to their origins, for endpoints whose own is hidden.
func (s *Server) hideURLs(ctx context.Context, project string, deliveries ...*hookwheelv1.Delivery) error {
	return s.view(ctx, project, func(scope *catalog.Scope) error {
		for _, delivery := range deliveries {
			if len(delivery.Attempts) > 0 && slices.Contains(scope.HiddenOfEndpoint(delivery.Endpoint), "url") {
				for _, attempt := range delivery.Attempts {
					attempt.Url = origin(attempt.Url)
				}
			}
		}
		return nil
	})
}

// hideAttempt is hideURLs for one attempt of a delivery, and covers the headers that it sent.
func (s *Server) hideAttempt(ctx context.Context, project string, delivery *hookwheelv1.Delivery, shown *hookwheelv1.GetAttemptResponse) error {
	return s.view(ctx, project, func(scope *catalog.Scope) error {
		for _, path := range slices.Concat(scope.HiddenOfEndpoint(delivery.Endpoint), scope.HiddenOfChannel(delivery.Channel)) {
			if name, isHeader := strings.CutPrefix(path, "headers."); isHeader {
				hideHeader(shown.Details.GetRequestHeaders(), name)
			} else if path == "url" {
				shown.Attempt.Url = origin(shown.Attempt.Url)
			}
		}
		return nil
	})
}

// origin goes by the text, since a masked URL need not parse.
func origin(url string) string {
	_, rest, _ := strings.Cut(url, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		return strings.TrimSuffix(url, rest[end:])
	}
	return url
}

func hideHeader(headers []*hookwheelv1.Header, name string) {
	for _, header := range headers {
		if strings.EqualFold(header.Name, name) {
			header.Value = []byte(egress.Masked)
		}
	}
}
