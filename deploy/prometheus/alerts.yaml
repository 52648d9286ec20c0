# Every gateway reports the whole store's gauges, so those are taken by max and never summed.
# Give each group of gateways that shares a store a job name of its own that starts with oncegate.
groups:
  - name: oncegate
    rules:
      - alert: OncegateUnknownOperations
        expr: max by (job) (oncegate_unknown_operations) > 0
        # Leaves time for a reconciliation at its default `after` of 5m.
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Operations that may or may not have run: {{ $value }}. See `oncegate ops list`."

      - alert: OncegateUnknownOperationAboutToExpire
        # Two days short of the default unknown_retention.
        expr: max by (job) (oncegate_oldest_unknown_age_seconds) > 88 * 86400
        labels: {severity: critical}
        annotations:
          summary: An operation has been unknown for 88 days. Once it expires, its key runs as new.

      - alert: OncegateUnknownOperationExpired
        expr: sum by (job) (increase(oncegate_expired_unknown_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: An unknown operation expired unresolved, so a retry of it would run again. The log has its id.

      - alert: OncegateDown
        expr: up{job=~"oncegate.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: OncegateStoreUnavailable
        # A store that fails only some claims can pass its trial, which leaves it to the second half.
        expr: >
          min by (job) (oncegate_store_up) == 0
          or sum by (job) (rate(oncegate_requests_total{result="store_unavailable"}[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The store is down or refuses writes. The gateway's log has the cause.

      - alert: OncegateStoreLostRecords
        # Only the gateway that records a loss counts it. The second half lasts for as long as a hold refuses requests.
        expr: >
          sum by (job) (increase(oncegate_store_losses_total[1h])) > 0
          or sum by (job) (rate(oncegate_requests_total{result="store_lost"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The store has lost records, so retries may run twice or are held. See `oncegate ops accept-loss`.

      - alert: OncegateOutcomesUnwritten
        expr: oncegate_unwritten_outcomes > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} holds outcomes that it cannot store. Killing it leaves them unknown."

      - alert: OncegateLateAnswerConflict
        expr: sum by (job) (increase(oncegate_late_answer_conflicts_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: An attempt succeeded after its operation had moved on, so it may have run twice. The log has its id.

      - alert: OncegateDamagedRecord
        expr: sum by (job) (increase(oncegate_damaged_records_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A stored record or answer is damaged. It is neither served nor run again.

      - alert: OncegateBreakerOpen
        expr: max by (job, upstream) (oncegate_breaker_state) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Upstream {{ $labels.upstream }} keeps failing, and new operations are refused."

      # A name counts as up while any of its addresses is, since many servers listen on only one of IPv4 and IPv6.
      - alert: OncegateServerDown
        expr: max by (job, upstream, server) (oncegate_server_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Server {{ $labels.server }} of upstream {{ $labels.upstream }} is unhealthy."

      - alert: OncegateSheddingLoad
        expr: >
          sum by (job) (rate(oncegate_requests_total{result=~"overloaded|retry_budget_exhausted"}[5m]))
          / sum by (job) (rate(oncegate_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused for overload or by the retry budget."

      - alert: OncegateEventsStuck
        expr: >
          max by (job) (oncegate_event_backlog) > 0
          unless sum by (job) (rate(oncegate_events_total{result="delivered"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events are waiting and none is being delivered. Each is dropped after seven days.

      - alert: OncegateQueueStuck
        expr: max by (job, route) (oncegate_queue_oldest_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "A request has waited in the queue of {{ $labels.route }} for over 15 minutes. The console says why."

      - alert: OncegateQueueFilling
        # Four fifths of the default queue.max. Large requests fill a queue sooner, which leaves it to the second half.
        expr: >
          max by (job, route) (oncegate_queue_depth) > 80000
          or sum by (job, route) (rate(oncegate_requests_total{result="queue_full"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The queue of {{ $labels.route }} is full or nearly so. A full queue refuses new requests."

      - alert: OncegateUndeliveredRequests
        expr: max by (job, route) (oncegate_queue_undelivered) > 0
        # Leaves time for a sender that saw the refusal to send it again.
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Undelivered requests of {{ $labels.route }}: {{ $value }}. Redeliver or cancel them within 30 days."

      - alert: OncegateReloadRefused
        expr: sum by (job, instance) (increase(oncegate_reloads_total{result="refused"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new settings. It keeps the old ones, but would not start again."
