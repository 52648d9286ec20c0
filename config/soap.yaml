# Protects a SOAP 1.1 or 1.2 service, with or without WS-Addressing and WS-Security. See docs/recipes.md#soap.

upstreams:
  default:
    url: ${BACKEND_URL:-http://127.0.0.1:3000}

defaults:
  errors: soap                  # the gateway returns its own errors as Faults, which the client's library can parse
  require_key: true
  wait: 10s
  lookup: false                 # a lookup has no envelope, so it cannot carry WS-Security credentials
  echo: {"xml:/Envelope/Header/RelatesTo": "xml:/Envelope/Header/MessageID"}
  fingerprint:
    # A client generates these again for each retry. Username and Password are still compared, so no other caller gets
    # the replay.
    ignore:
      - xml:/Envelope/Header/MessageID
      - xml://Security/Timestamp
      - xml://UsernameToken/@Id
      - xml://UsernameToken/Nonce
      - xml://UsernameToken/Created
  outcomes:
    # The first two rules match the sender's faults: first in SOAP 1.1, where WS-Security has its own codes, and then in
    # SOAP 1.2.
    - when:
        xml:/Envelope/Body/Fault/faultcode:
          matches: '(^|:)(Client|MustUnderstand|VersionMismatch|FailedAuthentication|FailedCheck|InvalidSecurity(Token)?|MessageExpired)(\.|$)'
      as: client_error
    - when:
        xml:/Envelope/Body/Fault/Code/Value: {matches: '(^|:)(Sender|MustUnderstand|VersionMismatch)$'}
      as: client_error
    # Any other fault may have occurred after the service had acted.
    - {when: {"xml:/Envelope/Body/Fault": {exists: true}}, as: unknown}
    - {when: {status: 2xx, "xml:/Envelope/Body": {exists: true}}, as: completed}
  keep: [202]                   # the response to a one-way operation has no envelope
  uncertain: [2xx, 500, 502, 504]   # any other response that is not an envelope proves nothing

routes:
  # Write one route for each operation that changes something. The key is the caller's own reference, because most
  # clients generate a new MessageID for each retry. If callers authenticate with a UsernameToken, add
  # xml://UsernameToken/Username to the key.
  - path: /soap
    name: place-order
    when: {"xml:/Envelope/Body/PlaceOrder": {exists: true}}
    key: xml:/Envelope/Body/PlaceOrder/reference
  - path: /soap
    name: cancel-order
    when: {"xml:/Envelope/Body/CancelOrder": {exists: true}}
    key: xml:/Envelope/Body/CancelOrder/reference

  # Write one route for each read-only operation.
  - path: /soap
    name: get-order
    when: {"xml:/Envelope/Body/GetOrder": {exists: true}}
    mode: off

  # An operation that is not listed, or a body that does not parse, is rejected unless it has an Idempotency-Key.
  - path: /soap
    name: other
