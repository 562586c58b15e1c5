# Claude Code lets a call through when a hook fails, so anything but a proper answer becomes exit 2.
insist() {
  answer=$(printf %s "$input" | "$delay" hook claude "$1") || answer=
  case $answer in '{"suppressOutput":true'*'}') printf %s "$answer" && exit 0 ;; esac
  echo "delay gave no answer, so this is denied; run: delay doctor" >&2
  exit 2
}
