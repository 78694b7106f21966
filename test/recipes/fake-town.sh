#!/bin/sh
# Stands in for both gt and bd, in a town with one bead of its own and one in the rig web. Any other command line is an
# error. As in a real town, bd knows only the beads of the folder that it runs in, and a rig refuses the town's beads.
set -eu
[ -z "${GASTOWN_BRIDGE_TOKEN:-}" ]
town="${0%/*}"
line="${0##*/} $*"
echo "$line" >> "$town/calls"
case "$line" in
  "bd create --title=Request from Sallyport --labels=sallyport --body-file=- --json")
    cat > "$town/body"
    case "$PWD" in */web) echo '{"id":"web-b2"}' ;; *) echo '{"id":"hq-a1"}' ;; esac ;;
  "gt show hq-a1 --json") cat "$town/bead" ;;
  "gt close hq-a1 --reason="* | "gt close web-b2 --reason="*) ;;
  "gt sling hq-a1 mayor" | "gt sling web-b2 web" | "gt sling web-b2 web/crew/mel" | "gt unsling hq-a1 mayor/ --force") ;;
  *) echo "not understood: $line" >&2; exit 1 ;;
esac
