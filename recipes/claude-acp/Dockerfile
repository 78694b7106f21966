ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN npm install --global --no-audit --no-fund --cache /tmp/npm @agentclientprotocol/claude-agent-acp@0.101.0 && rm -rf /tmp/npm
