# shellcheck shell=bash
# A Node in the user's cache: for a host whose own is too old, and for a base image built locally.

node_major=24
# shellcheck disable=SC2154 # from shell.sh
node_home=$cache_dir/node-$node_major-$(uname -m)

# Leaves node, npm and npx in $node_home/bin.
ensure_cached_node() {
  [ -x "$node_home/bin/node" ] || locked "$cache_dir/node.lock" fetch_node
}

fetch_node() {
  [ ! -x "$node_home/bin/node" ] || return 0
  local programs
  rm -rf "$node_home"
  mkdir -p "$node_home/links"
  if has micromamba && step "fetching Node $node_major from conda-forge into $node_home" \
    micromamba create --yes --prefix "$node_home/conda" --override-channels -c conda-forge "nodejs=$node_major"; then
    programs=conda/bin
  elif has npm; then
    step "fetching Node $node_major with npm into $node_home" install_node_with_npm
    programs=npm/node_modules/.bin
  else
    die "Node $node_major could not be fetched: that takes micromamba or npm." \
      "Install Node $node_major (https://nodejs.org/en/download), then run this again."
  fi
  ln -s "../$programs/node" "../$programs/npm" "../$programs/npx" "$node_home/links/"
  "$node_home/links/node" --version >/dev/null || die "the Node fetched into $node_home does not run on this machine."
  # `bin` appears last and at once, so an interrupted fetch is never taken for a finished one.
  mv "$node_home/links" "$node_home/bin"
}

install_node_with_npm() {
  mkdir -p "$node_home/npm" &&
    npm install --prefix "$node_home/npm" --no-audit --no-fund --loglevel=http --ignore-scripts=false "node@$node_major" npm@11
}
