#!/bin/sh
# Stands in for both gt and bd, in a town with one bead. Any other command line is an error.
set -eu
[ -z "${GASTOWN_BRIDGE_TOKEN:-}" ]
line="${0##*/} $*"
echo "$line" >> calls
case "$line" in
  "bd create --title=Request from Sallyport --labels=sallyport --body-file=- --json") cat > body; echo '{"id":"hq-a1"}' ;;
  "bd show hq-a1 --json") cat bead ;;
  "bd close hq-a1 --reason="*) ;;
  "gt sling hq-a1 mayor" | "gt sling hq-a1 web/crew/mel" | "gt unsling hq-a1 mayor/ --force") ;;
  *) echo "not understood: $line" >&2; exit 1 ;;
esac
