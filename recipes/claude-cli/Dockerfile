ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN npm install --global --no-audit --no-fund --cache /tmp/npm @anthropic-ai/claude-code@2.1.358 && rm -rf /tmp/npm
