package commands

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
	"github.com/hookwheel/hookwheel/dataplane/signature"
)

// verification is one signature to check.
type verification struct {
	value, id, timestamp, secret string
	tolerance                    input.DurationValue
	body                         []byte
	provider                     providerCheck
}

// Verify returns `hookwheel verify`, which needs no server.
func Verify() *cobra.Command {
	v := verification{tolerance: input.DurationValue(signature.DefaultTolerance)}
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check the signature of a delivery, or of a provider's request",
		Example: `  hookwheel verify --secret-file secret.txt --body-file body.json --signature 't=1893456000,v1=5257a8...'
  hookwheel verify --secret-file secret.txt --body-file body.json --signature 'v1,K5oZ...' --id evt_06gz... --timestamp 1893456000
  hookwheel verify --secret-file secret.txt --body-file body.json --provider github --header 'X-Hub-Signature-256: sha256=7571...'`,
		Args:    cobra.NoArgs,
		PreRunE: func(command *cobra.Command, _ []string) error { return v.read(command) },
		RunE: func(command *cobra.Command, _ []string) error {
			if err := v.explain(); err != nil {
				return err
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), "The signature is valid.")
			return err
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&v.value, "signature", "", "the `value` of Retryx-Signature or of webhook-signature")
	flags.StringVar(&v.id, "id", "", "for Standard Webhooks, the `value` of webhook-id")
	flags.StringVar(&v.timestamp, "timestamp", "", "for Standard Webhooks, the `value` of webhook-timestamp")
	flags.String("secret", "", "the endpoint's `secret`, for a job the project's, or the provider's")
	flags.String("secret"+input.FileSuffix, "", "read --secret from this `file`; - is stdin")
	v.provider.addFlags(flags)
	input.AddBodyFlags(flags)
	flags.Var(&v.tolerance, "tolerance", "how far the timestamp may be from now; 0 accepts any time")
	return command
}

func (v *verification) isStandard() bool { return strings.HasPrefix(v.value, "v1,") }

func (v *verification) read(command *cobra.Command) (err error) {
	flags, files := command.Flags(), &input.Files{Stdin: command.InOrStdin()}
	switch v.value = strings.TrimSpace(v.value); {
	case v.provider.name != "":
	case flags.Changed("header") || flags.Changed("url"):
		return errors.New("--header and --url need --provider")
	case v.value == "":
		return errors.New("give --signature")
	case v.isStandard() && (v.id == "" || v.timestamp == ""):
		return errors.New("a Standard Webhooks signature needs --id and --timestamp")
	}
	if v.secret, err = files.Secret(flags, "secret"); err == nil && v.secret == "" {
		err = errors.New("give --secret or --secret-file")
	}
	if err := cmp.Or(err, input.NeedBody(flags)); err != nil {
		return err
	}
	if v.body, err = files.Body(flags); err != nil || v.provider.name == "" {
		return err
	}
	return v.provider.read(flags, v.secret, time.Duration(v.tolerance), v.body)
}

func (v *verification) check(body []byte, tolerance time.Duration) error {
	if v.isStandard() {
		return signature.VerifyStandard(v.id, v.timestamp, v.value, body, v.secret, time.Now(), tolerance)
	}
	return signature.Verify(v.value, body, v.secret, time.Now(), tolerance)
}

// explain checks the signature, and names the usual causes of a failure.
func (v *verification) explain() error {
	if v.provider.name != "" {
		return v.provider.check()
	}
	err := v.check(v.body, time.Duration(v.tolerance))
	switch {
	case errors.Is(err, signature.ErrStale):
		return fmt.Errorf("%w; --tolerance 0 accepts any time", err)
	case !errors.Is(err, signature.ErrMismatch):
		return err
	case v.check(bytes.TrimRight(v.body, "\r\n"), 0) == nil:
		return fmt.Errorf("%w; it would match without the line break at the body's end", err)
	case v.check(append(v.body, '\n'), 0) == nil:
		return fmt.Errorf("%w; it would match with a line break at the body's end", err)
	}
	return fmt.Errorf("%w; the body must be the bytes that arrived, not reformatted or saved in another encoding", err)
}
