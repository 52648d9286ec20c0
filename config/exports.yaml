# Puts a slow report behind 202. The client polls for the result, and can cancel the report until it has begun.
# See docs/recipes.md#slow-jobs.
#
# Queued requests are stored, so any store but SQLite needs `store.encryption_keys`.

jwt:
  jwks: ${JWKS_URL:-http://127.0.0.1:3000/.well-known/jwks.json}
  issuer: https://id.example
  audience: api

upstreams:
  default:
    url: ${BACKEND_URL:-http://127.0.0.1:3000}

routes:
  - path: /exports
    name: exports
    methods: [POST]
    scope: jwt:sub              # only verified users can queue a report, and each sees only their own
    queue:
      concurrency: 2            # reports at once, for each gateway
      max: 1000
      give_up_after: 1h         # the backend gets the stored token, so keep this within the tokens' lifetime
    timeout: 15m                # a report that takes longer than this and `grace` becomes unknown
    max_response: 10MiB         # a larger report is lost, so have the backend return a link to it instead
    labels: [jwt:sub, json:/report]
