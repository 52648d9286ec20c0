# Protects a JSON API for payments, whose clients send Idempotency-Key. See docs/recipes.md#a-json-api.

upstreams:
  default:
    url: ${BACKEND_URL:-http://127.0.0.1:3000}

defaults:
  require_key: true             # a request that moves money must never be unprotected
  uncertain: [500, 502, 504]    # the backend may fail after the card was charged
  keep: [2xx, 402]              # a decline is replayed too, so that a retry does not try the card again
  wait: 10s                     # an early retry waits for the first request's response
  retention: 7d
  unknown_retention: 90d        # an unknown payment must not expire before an operator has checked it
  labels: [json:/order_id]      # this lets an operator find the payment in the backend

routes:
  - path: /v1/charges
    name: charge
  - path: /v1/charges/{charge}/refunds
    name: refund
    labels: [path:charge]

  # This route matches every other POST and PATCH, so that a new endpoint, or a variant such as /v1/charges.json, is
  # protected too. If a path needs no key, give it its own route with `require_key: false`.
  - path: /{*rest}
    name: other
