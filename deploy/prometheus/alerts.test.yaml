# promtool test rules alerts.test.yaml
# Each alert is seen quiet, and then firing.
rule_files: [alerts.yaml]

tests:
  - name: two gateways do not count one store's operations twice
    interval: 1m
    input_series:
      - series: oncegate_unknown_operations{job="oncegate", instance="a"}
        values: 3x20
      - series: oncegate_unknown_operations{job="oncegate", instance="b"}
        values: 3x20
    alert_rule_test:
      - {alertname: OncegateUnknownOperations, eval_time: 9m}
      - alertname: OncegateUnknownOperations
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: warning}
            exp_annotations:
              summary: "Operations that may or may not have run: 3. See `oncegate ops list`."

  - name: an unknown operation pages before it expires
    interval: 1m
    input_series:
      - series: oncegate_oldest_unknown_age_seconds{job="oncegate", instance="a"}
        values: 7602900+60x10
    alert_rule_test:
      - {alertname: OncegateUnknownOperationAboutToExpire, eval_time: 4m}
      - alertname: OncegateUnknownOperationAboutToExpire
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: critical}
            exp_annotations:
              summary: An operation has been unknown for 88 days. Once it expires, its key runs as new.

  - name: one expiry on any gateway pages for an hour
    interval: 1m
    input_series:
      - series: oncegate_expired_unknown_total{job="oncegate", instance="a"}
        values: 0x4 1x70
      - series: oncegate_expired_unknown_total{job="oncegate", instance="b"}
        values: 0x75
    alert_rule_test:
      - {alertname: OncegateUnknownOperationExpired, eval_time: 4m}
      - alertname: OncegateUnknownOperationExpired
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: critical}
            exp_annotations:
              summary: An unknown operation expired unresolved, so a retry of it would run again. The log has its id.
      - {alertname: OncegateUnknownOperationExpired, eval_time: 70m}

  - name: a restart is not an outage
    interval: 1m
    input_series:
      - series: up{job="oncegate", instance="a"}
        values: 1 0 1 1 0x5
    alert_rule_test:
      - {alertname: OncegateDown, eval_time: 2m}
      - alertname: OncegateDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: critical, instance: a}
            exp_annotations:
              summary: "a cannot be scraped."

  - name: one gateway that has lost the store is enough
    interval: 1m
    input_series:
      - series: oncegate_store_up{job="oncegate", instance="a"}
        values: 1x2 0x5
      - series: oncegate_store_up{job="oncegate", instance="b"}
        values: 1x8
    alert_rule_test:
      - {alertname: OncegateStoreUnavailable, eval_time: 3m}
      - alertname: OncegateStoreUnavailable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: critical}
            exp_annotations:
              summary: The store is down or refuses writes. The gateway's log has the cause.

  - name: a store that answers but refuses claims is unavailable
    interval: 15s
    input_series:
      - series: oncegate_store_up{job="oncegate", instance="a"}
        values: 1x40
      - series: oncegate_requests_total{job="oncegate", instance="a", result="store_unavailable"}
        values: 0x12 1+1x28
    alert_rule_test:
      - {alertname: OncegateStoreUnavailable, eval_time: 3m}
      - alertname: OncegateStoreUnavailable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: critical}
            exp_annotations:
              summary: The store is down or refuses writes. The gateway's log has the cause.

  - name: outcomes that stay unwritten page
    interval: 1m
    input_series:
      - series: oncegate_unwritten_outcomes{job="oncegate", instance="a"}
        values: 0 4 0 2x5
    alert_rule_test:
      - {alertname: OncegateOutcomesUnwritten, eval_time: 2m}
      - alertname: OncegateOutcomesUnwritten
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: critical, instance: a}
            exp_annotations:
              summary: "a holds outcomes that it cannot store. Killing it leaves them unknown."

  - name: one conflict pages
    interval: 1m
    input_series:
      - series: oncegate_late_answer_conflicts_total{job="oncegate", instance="a"}
        values: 0x4 1x4
    alert_rule_test:
      - {alertname: OncegateLateAnswerConflict, eval_time: 4m}
      - alertname: OncegateLateAnswerConflict
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: critical}
            exp_annotations:
              summary: An attempt succeeded after its operation had moved on, so it may have run twice. The log has its id.

  - name: one damaged record warns
    interval: 1m
    input_series:
      - series: oncegate_damaged_records_total{job="oncegate", instance="a"}
        values: 0x4 1x4
    alert_rule_test:
      - {alertname: OncegateDamagedRecord, eval_time: 4m}
      - alertname: OncegateDamagedRecord
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: warning}
            exp_annotations:
              summary: A stored record or answer is damaged. It is neither served nor run again.

  - name: a breaker that is only probing has not recovered
    interval: 1m
    input_series:
      - series: oncegate_breaker_state{job="oncegate", instance="a", upstream="pay"}
        values: 0 2 0 2 1 2 2
    alert_rule_test:
      - {alertname: OncegateBreakerOpen, eval_time: 2m}
      - alertname: OncegateBreakerOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: critical, upstream: pay}
            exp_annotations:
              summary: "Upstream pay keeps failing, and new operations are refused."

  - name: a server is down when none of its addresses is up
    interval: 1m
    input_series:
      - series: oncegate_server_up{job="oncegate", upstream="pay", server="http://a", address="10.0.0.1:80"}
        values: 1x4 0x10
      - series: oncegate_server_up{job="oncegate", upstream="pay", server="http://a", address="10.0.0.2:80"}
        values: 0x15
    alert_rule_test:
      - {alertname: OncegateServerDown, eval_time: 8m}
      - alertname: OncegateServerDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: warning, upstream: pay, server: "http://a"}
            exp_annotations:
              summary: Server http://a of upstream pay is unhealthy.

  - name: shedding counts as a share of all requests
    interval: 1m
    input_series:
      - series: oncegate_requests_total{job="oncegate", instance="a", result="forwarded"}
        values: 0+900x40
      - series: oncegate_requests_total{job="oncegate", instance="a", result="overloaded"}
        values: 0+10x15 250+100x24
    alert_rule_test:
      - {alertname: OncegateSheddingLoad, eval_time: 15m}
      - alertname: OncegateSheddingLoad
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: warning}
            exp_annotations:
              summary: "10% of requests are refused for overload or by the retry budget."

  - name: a backlog that is being delivered is no fault
    interval: 1m
    input_series:
      - series: oncegate_event_backlog{job="oncegate", instance="a"}
        values: 5x50
      - series: oncegate_events_total{job="oncegate", instance="a", result="delivered"}
        values: 0+10x20 200x30
    alert_rule_test:
      - {alertname: OncegateEventsStuck, eval_time: 20m}
      - alertname: OncegateEventsStuck
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: warning}
            exp_annotations:
              summary: Events are waiting and none is being delivered. Each is dropped after seven days.

  - name: a refused reload warns
    interval: 1m
    input_series:
      - series: oncegate_reloads_total{job="oncegate", instance="a", result="refused"}
        values: 0x4 1x4
    alert_rule_test:
      - {alertname: OncegateReloadRefused, eval_time: 4m}
      - alertname: OncegateReloadRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: oncegate, severity: warning, instance: a}
            exp_annotations:
              summary: "a refused its new settings. It keeps the old ones, but would not start again."

  - name: a loss alerts at once, and for as long as a hold refuses requests
    interval: 1m
    input_series:
      - series: oncegate_store_losses_total{job="oncegate", instance="a"}
        values: 0x4 1x200
      - series: oncegate_store_losses_total{job="oncegate", instance="b"}
        values: 0x205
      - series: oncegate_requests_total{job="oncegate", instance="b", result="store_lost"}
        values: 0x10 10+10x109 1100x85
    alert_rule_test:
      - {alertname: OncegateStoreLostRecords, eval_time: 4m}
      - alertname: OncegateStoreLostRecords
        eval_time: 5m
        exp_alerts: &lost
          - exp_labels: {job: oncegate, severity: critical}
            exp_annotations:
              summary: The store has lost records, so retries may run twice or are held. See `oncegate ops accept-loss`.
      - {alertname: OncegateStoreLostRecords, eval_time: 100m, exp_alerts: *lost}
      - {alertname: OncegateStoreLostRecords, eval_time: 130m}

  - name: a queue that is busy but moving is quiet, and one whose head stays is not
    interval: 1m
    input_series:
      - series: oncegate_queue_oldest_seconds{job="oncegate", instance="a", route="busy"}
        values: 120x20
      - series: oncegate_queue_oldest_seconds{job="oncegate", instance="a", route="stripe"}
        values: 0+60x20
      - series: oncegate_queue_oldest_seconds{job="oncegate", instance="b", route="stripe"}
        values: 0+60x20
    alert_rule_test:
      - {alertname: OncegateQueueStuck, eval_time: 14m}
      - alertname: OncegateQueueStuck
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: oncegate, route: stripe, severity: warning}
            exp_annotations:
              summary: "A request has waited in the queue of stripe for over 15 minutes. The console says why."

  - name: a queue pages before it is full, or once it refuses at any depth
    interval: 1m
    input_series:
      - series: oncegate_queue_depth{job="oncegate", instance="a", route="stripe"}
        values: 50000x4 90000x4 100x20
      - series: oncegate_queue_depth{job="oncegate", instance="b", route="stripe"}
        values: 50000x4 90000x4 100x20
      - series: oncegate_requests_total{job="oncegate", instance="b", route="stripe", result="queue_full"}
        values: 0x14 5+5x10
    alert_rule_test:
      - {alertname: OncegateQueueFilling, eval_time: 4m}
      - alertname: OncegateQueueFilling
        eval_time: 6m
        exp_alerts: &filling
          - exp_labels: {job: oncegate, route: stripe, severity: critical}
            exp_annotations:
              summary: "The queue of stripe is full or nearly so. A full queue refuses new requests."
      - {alertname: OncegateQueueFilling, eval_time: 12m}
      - {alertname: OncegateQueueFilling, eval_time: 18m, exp_alerts: *filling}

  - name: undelivered requests alert unless their sender soon sends them again
    interval: 1m
    input_series:
      - series: oncegate_queue_undelivered{job="oncegate", instance="a", route="stripe"}
        values: 1x4 0x4 2x20
      - series: oncegate_queue_undelivered{job="oncegate", instance="b", route="stripe"}
        values: 1x4 0x4 2x20
    alert_rule_test:
      - {alertname: OncegateUndeliveredRequests, eval_time: 15m}
      - alertname: OncegateUndeliveredRequests
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: oncegate, route: stripe, severity: warning}
            exp_annotations:
              summary: "Undelivered requests of stripe: 2. Redeliver or cancel them within 30 days."
