#!/usr/bin/env bash
# Prints the base image's tag, after building it if the engine lacks it. Needs no checkout.
# shellcheck disable=SC2154 # cache_dir is from shell.sh, node_major from node.sh
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" >/dev/null && pwd)
read -r tag <"$here/tag"
. "$here/shell.sh"

image_exists() { docker image inspect --format . "$1" >/dev/null 2>&1; }

build_image() {
  ! image_exists "$tag" || return 0
  . "$here/node.sh"
  . "$here/bootstrap.sh"
  local labels from
  official_image=node:$node_major-bookworm-slim
  labels=$(docker info --format '{{.Labels}}') || die "the Docker engine does not answer, so $tag cannot be built."
  from=$official_image
  if ! image_exists "$from" && { [[ $labels == *sallyport.engine=private* ]] || ! step "pulling $from" docker pull "$from"; }; then
    from=sallyport-bootstrap:$$
    scratch=$(mktemp -d)
    # shellcheck disable=SC2064 # $from is local, so it is expanded now
    trap "rm -rf \"\$scratch\"; docker rmi $from >/dev/null 2>&1 || true" EXIT
    # Without root, mmdebstrap reads this folder as another user.
    umask 022
    chmod 755 "$scratch"
    bootstrap_image "$from" "$scratch"
  fi
  # The private engine has no bridge, so a build reaches apt through the host's network.
  step "finishing $tag" docker build --network host --force-rm --build-arg "NODE_IMAGE=$from" --tag "$tag" "$here"
}

has docker || die "the docker command is not on PATH, and the base image is built with it." \
  "Install it: https://docs.docker.com/get-started/get-docker/"
image_exists "$tag" || locked "$cache_dir/image.lock" build_image >&2
echo "$tag"
