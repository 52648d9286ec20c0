# A tour of the settings that most deployments use. docs/settings.md lists all settings.
#
#   oncegate check --config config/example.yaml
#   oncegate serve --config config/example.yaml
#
# ${NAME} and ${NAME:-fallback} read environment variables. Paths are relative to this file.
# SIGHUP reloads the file.

listen: 127.0.0.1:8080
# tls: {cert: cert.pem, key: key.pem}

# This listener serves health checks, metrics, the admin API and the console. Keep it off the public network.
admin:
  listen: 127.0.0.1:9090
  # token: ${ADMIN_TOKEN}       # if this is unset, a random token is kept in admin-token in the state directory

log: {level: info, format: text}

store:
  # SQLite works for gateways on one machine. Several machines must share a redis://, postgres:// or mysql:// store.
  url: ${STORE_URL:-sqlite:oncegate.db}
  timeout: 1s
  lease: 10s                    # a dead gateway's running operations become unknown after this long

upstreams:
  default:                      # this upstream also receives the requests that match no route
    url: ${BACKEND_URL:-http://127.0.0.1:3000}
    idle_timeout: 1s            # keep this below the backend's own keep-alive timeout
    max_in_flight: 1024
    breaker: {failures: 5, open_for: 10s}
    retry_budget: {ratio: 0.1, min_per_second: 1, window: 10s}   # clients' retries count against this too

# These settings apply to every route that does not override them.
defaults:
  key: header:Idempotency-Key
  retention: 24h                # make this longer than any client keeps retrying
  timeout: 30s                  # after this long, the client gets a 504
  grace: 5m                     # the gateway then waits this much longer for a late response

routes:
  # This route is protected whenever the client sends a key.
  - path: /orders

  # This route requires a key. If an outcome is unknown, the gateway asks the backend whether the payment was made.
  - path: /orders/{id}/pay
    name: pay                   # the route's name in logs and metrics
    require_key: true
    wait: 5s                    # a duplicate waits this long for the first response, and then gets a 409
    labels: [path:id]           # operators see this value next to the key
    reconcile:
      url: ${BACKEND_URL:-http://127.0.0.1:3000}/orders/{path:id}/payment
      after: 5m
      applied: [200]            # for a search endpoint, see reconciled-payments.yaml
      replay: true              # a retry gets the probe's response

  # This client sends no key header, but gives each message an id. It puts a new timestamp in each retry.
  - path: /messages
    key: json:/message_id
    scope: auto                 # each caller has ids of its own
    fingerprint: {ignore: [json:/sent_at]}

  # A dry run: this route forwards everything, and counts what it would have stopped in oncegate_observed_total.
  - path: /legacy/{*rest}
    mode: observe
    key: content
    scope: auto
    retention: 1m
    unknown_retention: 1m
