ARG SALLYPORT_BASE
FROM ${SALLYPORT_BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-venv ripgrep \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/hermes \
    && /opt/hermes/bin/pip install --no-cache-dir 'hermes-agent[acp,mcp]==0.19.0' \
    && ln -s /opt/hermes/bin/hermes /usr/local/bin/hermes
