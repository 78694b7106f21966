# shellcheck shell=bash
# An engine of Sallyport's own, for root on a Debian or Ubuntu machine that has none.
# Every checkout shares it, and it outlives the command that started it.

engine_run=/run/sallyport
engine_data=/var/lib/sallyport
engine_host=unix://$engine_run/docker.sock

ensure_private_engine() {
  engine_answers "$engine_host" || locked "$engine_run/engine.lock" start_private_engine
  export DOCKER_HOST=$engine_host
}

# A pid file outlives a crash, and its number may since have gone to another program.
private_engine_is_alive() {
  grep -qsF -- "$engine_host" "/proc/$(cat "$engine_run/docker.pid" 2>/dev/null || echo none)/cmdline"
}

start_private_engine() {
  ! engine_answers "$engine_host" || return 0
  PATH=$PATH:/usr/sbin:/sbin
  say "no Docker engine was found, so a private one is started. To stop it: kill \$(cat $engine_run/docker.pid)"
  if ! has dockerd || ! has docker; then step "installing docker.io with apt-get" install_engine; fi
  local launched='' deadline=$((SECONDS + 90))
  until engine_answers "$engine_host"; do
    # One that is alive but silent is starting or stopping: wait to see which.
    if [ -z "$launched" ] && ! private_engine_is_alive; then
      launch_engine &
      launched=$!
    fi
    if [ "$SECONDS" -ge "$deadline" ] || { [ -n "$launched" ] && ! kill -0 "$launched" 2>/dev/null; }; then
      tail -n 20 "$engine_data/engine.log" >&2
      die "the private Docker engine did not start. Its log is $engine_data/engine.log."
    fi
    sleep 0.2
  done
}

# The package would start the system's own engine, which adds a bridge and firewall rules.
install_engine() {
  local status=0
  [ ! -d /run/systemd/system ] || systemctl mask --runtime docker.service docker.socket
  apt_install docker.io && { has docker || apt_install docker-cli; } || status=$?
  if [ -d /run/systemd/system ]; then
    systemctl unmask --runtime docker.service docker.socket
  fi
  return "$status"
}

# Becomes the engine, keeping nothing of the caller's: no descriptor (a pipe would never close, the
# lock never lift), process group, working directory or variable other than the way to the network.
launch_engine() {
  local descriptor name environment=("PATH=$PATH")
  mkdir -p "$engine_data"
  echo '{}' >"$engine_run/daemon.json"
  rm -f "$engine_run/docker.pid" "$engine_run/docker.sock"
  cd / || return
  exec </dev/null >"$engine_data/engine.log" 2>&1
  for descriptor in /proc/self/fd/*; do
    descriptor=${descriptor##*/}
    [ "$descriptor" -le 2 ] || eval "exec $descriptor>&-"
  done
  for name in HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy; do
    [ -z "${!name:-}" ] || environment+=("$name=${!name}")
  done
  # Sandboxes need no bridge, and the last four flags leave the machine's network as it is.
  exec env -i "${environment[@]}" setsid dockerd --host "$engine_host" --group root --label sallyport.engine=private \
    --config-file "$engine_run/daemon.json" --pidfile "$engine_run/docker.pid" \
    --data-root "$engine_data/docker" --exec-root "$engine_run/exec" \
    --bridge=none --iptables=false --ip-forward=false --ip-masq=false
}
