# A runner. Beside this file go the Dockerfile, the package from `npm pack`, and config/ with sallyport.toml and .env.
services:
  runner:
    build: .
    init: true
    restart: on-failure
    stop_grace_period: 15m
    volumes:
      # Agents' containers are started beside this one, and never see the socket.
      - /var/run/docker.sock:/var/run/docker.sock
      - ./config:/etc/sallyport:ro
      - state:/var/lib/sallyport

volumes:
  state:
