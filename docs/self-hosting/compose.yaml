# A runner, and with `--profile gateway` a gateway for it.
# Beside this file go the Dockerfile, the package from `npm pack`, and config/ with sallyport.toml and .env.
services:
  gateway:
    profiles: [gateway]
    build: .
    command: sallyport gateway --config /etc/sallyport/sallyport.toml --state /var/lib/sallyport --json
    init: true
    restart: on-failure
    # It listens on 127.0.0.1 only, where the runner and this machine's tunnel or proxy must reach it.
    network_mode: host
    healthcheck:
      test:
        - CMD
        - node
        - -e
        - fetch("http://127.0.0.1:8787/readyz").then(({ ok }) => process.exit(Number(!ok)))
      interval: 10s
      start_period: 1m
    volumes:
      - ./config:/etc/sallyport:ro
      - gateway-state:/var/lib/sallyport

  runner:
    build: .
    init: true
    restart: on-failure
    stop_grace_period: 15m
    network_mode: host
    depends_on:
      gateway:
        condition: service_healthy
        required: false
    volumes:
      # Agents' containers are started beside this one, and never see the socket.
      - /var/run/docker.sock:/var/run/docker.sock
      - ./config:/etc/sallyport:ro
      - state:/var/lib/sallyport

volumes:
  state:
  gateway-state:
