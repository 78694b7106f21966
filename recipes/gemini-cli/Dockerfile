ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN npm install --global --no-audit --no-fund --cache /tmp/npm @google/gemini-cli@0.72.0 && rm -rf /tmp/npm
