# Protects JSON-RPC calls to the tools of an MCP server over streamable HTTP. See docs/recipes.md#json-rpc-and-mcp.
#
# Callers are identified by Authorization, and not by Mcp-Session-Id, because a client that reconnects sends its retry
# in a new session.

upstreams:
  default:
    url: ${BACKEND_URL:-http://127.0.0.1:3000}

defaults:
  errors: jsonrpc               # the gateway returns its own errors in `error`, with the request's id
  require_key: true
  wait: 30s
  echo:
    json:/id: json:/id                              # a client accepts only a response that has its request's id
    header:Mcp-Session-Id: header:Mcp-Session-Id
  fingerprint:
    ignore: [json:/id, json:/params/_meta]          # _meta has progressToken and trace ids, which change on each retry
  outcomes:
    # The gateway does not inspect an event stream, so an error inside one is stored and replayed like a result.
    - {when: {status: 200, "header:Content-Type": {matches: ^text/event-stream}}, as: completed}
    # These codes mean parse error, invalid request, method not found and invalid parameters.
    - {when: {"json:/error/code": [-32700, -32600, -32601, -32602]}, as: client_error}
    # The server asks for more input, and the client will call again with that input.
    - {when: {status: 200, "json:/result/resultType": input_required}, as: client_error}
    # The Python SDK reports invalid arguments as a tool error with this text. Other SDKs use different text.
    - when:
        json:/result/isError: true
        json:/result/content/0/text: {matches: '^Error executing tool \S+: \d+ validation errors? for \w+Arguments\b'}
      as: client_error
    # Any other tool error is unknown, because a tool may fail after it has acted.
    - {when: {status: 200, "json:/result/isError": true}, as: unknown}
    - {when: {status: 200, "json:/result": {exists: true}}, as: completed}
  keep: [202]                   # a call with no id gets no JSON-RPC response
  uncertain: [2xx, 500, 502, 504]   # this covers any other `error`, and any page that is not a JSON-RPC response

routes:
  # This tool has an argument that identifies the operation.
  - path: /mcp
    name: place-order
    when: {"json:/method": tools/call, "json:/params/name": place_order}
    key: json:/params/arguments/reference

  # These tools only read, so they need no protection.
  - path: /mcp
    name: read-only-tools
    when: {"json:/method": tools/call, "json:/params/name": [get_order, list_orders]}
    mode: off

  # For any other tool, the same arguments from the same caller within five minutes count as one call.
  - path: /mcp
    name: other-tools
    when: {"json:/method": tools/call}
    key: content
    retention: 5m
    unknown_retention: 1h

  # Any other single message, such as initialize, tools/list or a notification, is forwarded without protection.
  - path: /mcp
    name: other-messages
    when: {"json:/jsonrpc": {exists: true}}
    mode: off

  # Any remaining request, especially a batch, could contain a tool call. It cannot have this key, so it is rejected.
  - path: /mcp
    name: batches
    key: json:/jsonrpc
