# shellcheck shell=bash
# shellcheck disable=SC2154 # root is from with-env, node_home from containers/base/node.sh

# Keep in step with `engines` in package.json.
node_is_recent() {
  [[ $(node --version 2>/dev/null) =~ ^v([0-9]+)\.([0-9]+) ]] || return 1
  local major=${BASH_REMATCH[1]} minor=${BASH_REMATCH[2]}
  # Node 23 is newer than 22.19 by number only: it lacks what 22 gained late.
  [ "$major" -ge 24 ] || { [ "$major" -eq 22 ] && [ "$minor" -ge 19 ]; }
}

ensure_node() {
  if node_is_recent && has npm; then return; fi
  . "$root/containers/base/node.sh"
  ensure_cached_node
  export PATH=$node_home/bin:$PATH
}
