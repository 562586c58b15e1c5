# Comes before each hook, after lines that set $delay and a default $DELAY_HOME.
export DELAY_HOME
turn="${CLAUDE_CONFIG_DIR:-$HOME/.claude}/delay/$CLAUDE_CODE_SESSION_ID.turn"
