# A Slack message when an endpoint goes down, and when it recovers.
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
        const icon = event.type === "endpoint.down" ? ":red_circle:" : ":white_check_mark:";
        event.body = { text: `${icon} ${event.body.text}` };
        return event;
      }
