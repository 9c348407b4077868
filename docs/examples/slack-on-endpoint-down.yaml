# A Slack message when an endpoint goes down, and when it recovers. Each says
# how many deliveries still wait, and how many are dead and need a replay.
#
#   export SLACK_WEBHOOK_URL=https://hooks.slack.com/services/...
#   hookwheel apply -f slack-on-endpoint-down.yaml
version: 1
owner: alerts

endpoints:
  - name: slack-alerts
    channels: [system]
    url: {env: SLACK_WEBHOOK_URL}
    event_types: [endpoint.down, endpoint.recovered]
    ordering: fifo
    rate_limit_per_second: 1
    transform: |
      function transform(event) {
        let icon = event.body.data.unresolved > 0 ? ":warning:" : ":white_check_mark:";
        if (event.type === "endpoint.down") icon = ":red_circle:";
        event.body = { text: `${icon} ${event.body.text}` };
        return event;
      }
