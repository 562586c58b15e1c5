# PreToolUse and PermissionRequest. Only a woken turn depends on delay: its marker names its prompt id.
[ -e "$turn" ] || exit 0
read -r prompt _ <"$turn"
input=$(cat) || exit 2
case $input in *"$prompt"*) insist gate ;; esac
