package commands

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	api "github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

// Audit returns `hookwheel audit`.
func Audit() *cobra.Command {
	return noun("audit", "Read the audit log",
		list(bind(api.NewAuditServiceClient, api.AuditServiceClient.ListAuditEntries), verb{
			short:   "List who did what and why, newest first",
			example: "  hookwheel audit list --action replay,delivery.cancel --since 1d",
			flags: periodFilter(
				fields.New("actors", "only by the key with this `name` or id").Named("actor"),
				fields.New("actions", "only this `action`, such as endpoint.update, or all of a kind, such as endpoint").Named("action"),
				fields.New("objects", "only on the object with this `name` or id").Named("object"),
			),
		}, []show.Column[*hookwheelv1.AuditEntry]{
			{Title: "TIME", Field: "create_time"},
			{Title: "ACTOR", Field: "actor"},
			{Title: "ACTION", Field: "action"},
			{Title: "OBJECT", Cell: func(entry *hookwheelv1.AuditEntry) string { return cmp.Or(entry.GetObjectName(), entry.GetObject()) }},
			{Title: "REASON", Field: "reason"},
			{Title: "DETAIL", Cell: auditDetail},
		}),
	)
}

// auditDetail cuts a long selection short; --json has all of it.
func auditDetail(entry *hookwheelv1.AuditEntry) string {
	const longest = 120
	detail := []rune(cmp.Or(entry.GetSelection(), strings.Join(entry.GetFields(), ",")))
	if len(detail) > longest {
		return string(detail[:longest]) + "..."
	}
	return string(detail)
}
