# PostToolBatch and UserPromptSubmit: the next model request is not yet sent.
[ ! -e "$DELAY_HOME/pauses/claude-$CLAUDE_CODE_SESSION_ID.json" ] || "$delay" hook claude boundary >/dev/null 2>&1 || exit 0
