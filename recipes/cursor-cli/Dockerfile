ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN mkdir /opt/cursor \
    && curl --fail --silent --show-error --location --output /tmp/cursor.tgz \
      "https://downloads.cursor.com/lab/2026.11.22-e9042b2/linux/$(node -p process.arch)/agent-cli-package.tar.gz" \
    && tar -xzf /tmp/cursor.tgz -C /opt/cursor --strip-components=1 \
    && rm /tmp/cursor.tgz \
    && ln -s /opt/cursor/cursor-agent /usr/local/bin/cursor-agent
