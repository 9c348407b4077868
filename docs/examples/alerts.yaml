# Prometheus alert rules for one Hookwheel cluster, scraped as job "hookwheel".
# The thresholds are starting points; docs/monitoring.md describes each metric.
groups:
  - name: hookwheel-nodes
    rules:
      - alert: HookwheelNodeDown
        expr: up{job="hookwheel"} == 0 or hookwheel_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is unreachable or not ready. Its /readyz says why."
      - alert: HookwheelClockJumped
        expr: abs(hookwheel_clock_unconfirmed_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} has jumped, or it was stopped for long. If the clock is wrong, put it right within a day."
      - alert: HookwheelNoLeader
        expr: max by (group) (hookwheel_raft_is_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has no leader. Run: hookwheel cluster status"
      - alert: HookwheelFrequentElections
        expr: max by (group) (delta(hookwheel_raft_term[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} keeps changing its leader. Look for a slow disk or network."
      - alert: HookwheelFollowerBehind
        expr: hookwheel_raft_follower_lag_entries > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A voter of {{ $labels.group }} is {{ $value }} log entries behind."
      - alert: HookwheelReplicaDamaged
        expr: hookwheel_raft_damaged == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} is damaged on {{ $labels.instance }}, and its peers cannot repair it yet. Run: hookwheel cluster status"
      - alert: HookwheelDiskFilling
        expr: hookwheel_disk_available_bytes / hookwheel_disk_size_bytes < 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk left."
      - alert: HookwheelDiskLow
        expr: hookwheel_disk_low == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses events: its disk is nearly full or failing."
      - alert: HookwheelFileDescriptors
        expr: process_open_fds{job="hookwheel"} / process_max_fds > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of file descriptors."

  - name: hookwheel-events
    rules:
      - alert: HookwheelRefusingEvents
        expr: |
          sum(rate(hookwheel_ingest_requests_total{result=~"unavailable|error"}[5m]))
            / sum(rate(hookwheel_ingest_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of senders' requests get a 5xx."
      - alert: HookwheelSlowAcceptance
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(hookwheel_ingest_request_duration_seconds_bucket{route="inbound"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One webhook in a hundred waits {{ $value | humanizeDuration }} or more for its answer."
      - alert: HookwheelEndpointsDown
        expr: sum(hookwheel_unhealthy_endpoints{health="down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} endpoints are down. Run: hookwheel stats troubled"
      - alert: HookwheelDeliveriesDying
        expr: sum(increase(hookwheel_deliveries_total{status="dead"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Deliveries have died. Run: hookwheel stats dead"
      - alert: HookwheelBacklogGrowing
        expr: sum(hookwheel_pending_deliveries) > 10000 and sum(deriv(hookwheel_pending_deliveries[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} deliveries are pending, and the number is rising."
      # Scheduled, paused and retried deliveries all count, so set this above your longest wait.
      - alert: HookwheelOldBacklog
        expr: max(hookwheel_oldest_pending_age_seconds) > 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A delivery has been pending for {{ $value | humanizeDuration }}."
      - alert: HookwheelSlotsFull
        expr: hookwheel_attempt_slots_used / hookwheel_attempt_slots_limit > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can start few more attempts at once."
      - alert: HookwheelShareShort
        expr: hookwheel_share_waiting > 0 or rate(hookwheel_share_refusals_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Someone takes all of their share of {{ $labels.share }} on {{ $labels.instance }}. Run: hookwheel cluster status"
