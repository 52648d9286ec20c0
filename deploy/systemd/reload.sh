#!/bin/sh
# Usage: reload.sh PID [FILE...]
# Reloads the gateway, and fails unless it now runs on everything that has changed. The gateway gives the verdict
# itself, since another process would not have its environment or its credentials.
# Each FILE is one that systemd reads only at the start, so a change to it needs a restart.
set -eu

result=$ONCEGATE_RELOAD_RESULT
rm -f "$result"
kill -s HUP "$1"
shift

tenths=0
until [ -e "$result" ]; do
  tenths=$((tenths + 1))
  if [ "$tenths" -gt 600 ]; then
    echo "the gateway has not reported on the reload within 60 s" >&2
    exit 1
  fi
  sleep 0.1
done
cat "$result"

status=0
[ "$(head -n 1 "$result")" = applied ] || status=1
for file in "$@"; do
  changed=$(find -L "$file" -newer "$RUNTIME_DIRECTORY/started")
  if [ -n "$changed" ]; then
    echo "$file has changed since the gateway started, and needs a restart"
    status=1
  fi
done
exit "$status"
