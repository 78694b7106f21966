# shellcheck shell=bash
# Finds the user's Docker engine as the docker CLI does, and exports DOCKER_HOST for programs that
# know nothing of contexts. An engine that the user chose is never replaced by another.
# shellcheck disable=SC2154 # root is from with-env

default_socket=/var/run/docker.sock

engine_answers() { DOCKER_HOST=$1 docker version --format '{{.Server.Version}}' >/dev/null 2>&1; }

ensure_engine() {
  if [ -n "${DOCKER_HOST:-}" ]; then
    has docker || die "DOCKER_HOST is set, but the docker command is not on PATH." "Install Docker's client."
    engine_answers "$DOCKER_HOST" || die "no Docker engine answers at DOCKER_HOST=$DOCKER_HOST." \
      "Start that engine, or unset DOCKER_HOST."
    return
  fi
  local context=default
  if has docker; then
    context=$(docker context inspect --format '{{.Name}}') ||
      die "the current Docker context cannot be read." "Choose another: docker context ls"
  fi
  if [ "$context" != default ]; then
    use_context "$context"
  elif [ -S "$default_socket" ] && engine_answers "unix://$default_socket"; then
    export DOCKER_HOST=unix://$default_socket
  elif is_root && is_debian; then
    . "$root/scripts/setup/private-engine.sh"
    ensure_private_engine
  else
    explain_missing_engine
  fi
}

use_context() {
  local host certificates
  host=$(docker context inspect --format '{{.Endpoints.docker.Host}}')
  certificates=$(docker context inspect --format '{{.Storage.TLSPath}}')/docker
  if [ -d "$certificates" ]; then export DOCKER_CERT_PATH=$certificates DOCKER_TLS_VERIFY=1; fi
  engine_answers "$host" || die "no Docker engine answers at $host, the address of the Docker context \"$1\"." \
    "Start that engine, or choose another: docker context use default"
  export DOCKER_HOST=$host
  unset DOCKER_CONTEXT
}

explain_missing_engine() {
  # shellcheck disable=SC2016 # for the user's shell to expand
  local join='sudo usermod -aG docker "$USER" && newgrp docker'
  if [ "$(uname -s)" = Darwin ]; then
    die "no Docker engine is running. Start Docker Desktop, or run:" "brew install colima docker" "colima start"
  elif [ -S "$default_socket" ] && [ ! -w "$default_socket" ]; then
    die "you may not use the Docker engine at $default_socket. Run:" "$join"
  elif has dockerd; then
    die "Docker is installed, but its engine is not running. Run:" "sudo systemctl start docker" "$join"
  elif is_debian; then
    die "no Docker engine was found. Run:" "sudo apt-get update && sudo apt-get install docker.io" "$join"
  else
    die "no Docker engine was found. Install one (https://docs.docker.com/engine/install/), then run:" \
      "sudo systemctl enable --now docker" "$join"
  fi
}
