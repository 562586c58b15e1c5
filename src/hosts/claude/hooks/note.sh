# SessionStart and UserPromptSubmit.
"$delay" hook claude note 2>/dev/null || exit 0
