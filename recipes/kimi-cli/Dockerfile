ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN npm install --global --no-audit --no-fund --cache /tmp/npm @moonshot-ai/kimi-code@2.1.0 && rm -rf /tmp/npm
