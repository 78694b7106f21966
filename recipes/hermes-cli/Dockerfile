ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN python3 -m venv /opt/hermes \
    && /opt/hermes/bin/pip install --no-cache-dir 'hermes-agent[acp,mcp]==0.19.0' \
    && ln -s /opt/hermes/bin/hermes /usr/local/bin/hermes
