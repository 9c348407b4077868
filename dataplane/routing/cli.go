package routing

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

const cliPreset = sched.Ladder

// cliURL is a placeholder for the URL that only the listener knows, so that the other settings are
// checked as a direct endpoint's are. It is never called.
const cliURL = "https://listener.invalid"

// CLI contains the settings of an endpoint that a listener serves.
type CLI struct {
	DeliverBacklog bool
	Created        time.Time
	// Sending is how the listener builds requests. The listener supplies the URL and the egress
	// policy.
	Sending target.Config
}

func (c *checker) cli(source EndpointSource, project *Project) *CLI {
	message := source.Message
	settings := message.GetCli()
	if settings == nil {
		if message.GetEphemeral() {
			c.refuse("url", "cannot be set on an ephemeral endpoint; create another endpoint")
		}
		return nil
	}
	const localOnly = "cannot be set on a CLI endpoint, whose listener calls only the URL on its command line"
	switch {
	case message.GetFollowRedirects():
		c.refuse("follow_redirects", localOnly)
	case message.GetOauth2() != nil:
		c.refuse("oauth2", localOnly)
	case message.GetTls() != nil:
		c.refuse("tls", localOnly)
	case message.GetBatch() != nil:
		c.refuse("batch", "cannot be set on a CLI endpoint, whose listener makes one request for each event")
	}
	return &CLI{
		DeliverBacklog: settings.DeliverBacklog == nil || settings.GetDeliverBacklog(),
		Created:        message.GetCreateTime().AsTime(),
		Sending:        c.sending(source, project),
	}
}

// presetOf returns the preset of a policy that names none.
func presetOf(endpoint *hookwheelv1.Endpoint) sched.Preset {
	if endpoint.GetCli() != nil {
		return cliPreset
	}
	return directPreset
}

// CompileListenerRetry compiles a policy that a listener was given. Nil is the default.
func CompileListenerRetry(message *hookwheelv1.RetryPolicy) (*sched.RetryPolicy, error) {
	var c checker
	policy := c.retryOrPreset(message, cliPreset)
	return policy, c.err
}

// Own returns the endpoint's own retry policy and timeout, which are zero if it has none.
func (e *Endpoint) Own() (*sched.RetryPolicy, time.Duration) { return e.retry, e.timeout }

// InheritedCLIRetry returns the policy of a CLI endpoint that has none of its own.
func (t *Table) InheritedCLIRetry(projectID, channelID ids.ID) *sched.RetryPolicy {
	if channel := t.Channel(channelID); channel != nil && channel.cliRetry != nil {
		return channel.cliRetry
	}
	if project := t.Project(projectID); project != nil {
		return project.jobRetry // Jobs have the same preset.
	}
	return cliPreset.Policy()
}
