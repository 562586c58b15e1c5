# UserPromptSubmit. A wake that delay can't claim is blocked, so none runs without its gate.
input=$(cat) || exit 2
case $input in *'[delay wake '*) insist claim ;; esac
