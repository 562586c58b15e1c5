#!/bin/sh
# Finds the delay binary and hands over to it. `delay install claude` fills in `installed`.
installed=''
checkout=$(dirname "$0")/../..
for delay in "${DELAY_BIN:-}" "$installed" "$(command -v delay)" "$checkout/target/release/delay" "$checkout/target/debug/delay"; do
  [ -f "$delay" ] && [ -x "$delay" ] && exec "$delay" "$@"
done
echo "delay-run.sh: no delay binary found; put it on PATH, or set DELAY_BIN" >&2
exit 127
