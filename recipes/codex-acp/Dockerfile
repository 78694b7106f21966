ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN npm install --global --no-audit --no-fund --cache /tmp/npm @agentclientprotocol/codex-acp@2.13.0 && rm -rf /tmp/npm
