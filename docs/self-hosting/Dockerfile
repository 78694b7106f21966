FROM node:24-bookworm-slim
COPY --from=docker:cli /usr/local/bin/docker /usr/local/bin/
COPY --from=docker:cli /usr/local/libexec/docker/cli-plugins/docker-buildx /usr/local/libexec/docker/cli-plugins/
COPY sallyport-*.tgz /tmp/
RUN npm install --global /tmp/sallyport-*.tgz
CMD ["sallyport", "runner", "--config", "/etc/sallyport/sallyport.toml", "--state", "/var/lib/sallyport", "--json"]
