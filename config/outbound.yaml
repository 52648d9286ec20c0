# Makes your own services' calls to a partner's API safe to retry, although that API has no idempotency keys.
# See docs/recipes.md#calls-to-a-partners-api.

upstreams:
  default:
    url: ${PARTNER_URL:-https://api.partner.example}
    forwarded_headers: false    # the partner learns neither your services' addresses nor this gateway's name
    connect_timeout: 5s         # it is reached over the internet

defaults:
  methods: [POST, PUT, PATCH, DELETE]
  require_key: true             # a service that forgets its key hears so at once
  # The token is the partner's, and it may be refreshed between two tries. So it neither owns the key nor guards the
  # response. Let only your own services reach this gateway, and have them use random keys.
  scope: []
  credentials: []
  lookup: true                  # a service that has the key may read the result
  wait: 30s                     # an early retry waits for the first request's response
  retention: 7d

routes:
  # A request for a token has no key, and its response must not be stored.
  - path: /oauth/token
    mode: off

  - path: /{*rest}
    name: partner
