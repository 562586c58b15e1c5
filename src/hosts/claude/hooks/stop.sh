# Stop and StopFailure.
[ ! -e "$turn" ] || "$delay" hook claude stop >/dev/null 2>&1 || exit 0
