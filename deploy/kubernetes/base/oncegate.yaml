listen: 0.0.0.0:8080
admin:
  listen: 0.0.0.0:9090
  token: ${ADMIN_TOKEN}
log:
  format: json
store:
  url: ${STORE_URL} # A Redis needs `maxmemory-policy noeviction`, and should have `appendonly yes`.
upstreams:
  default:
    url: ${UPSTREAM_URL}

# A stop can take drain.delay + 2 × drain.timeout + timeout + grace.
# If you raise one, raise terminationGracePeriodSeconds.
drain:
  delay: 10s # Time for the Service and any ingress to stop sending here.
  timeout: 30s
defaults:
  timeout: 30s
  grace: 5m
