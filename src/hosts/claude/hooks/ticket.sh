# PreToolUse, for delay's own tools.
input=$(cat) || exit 2
insist ticket
