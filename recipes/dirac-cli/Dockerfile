ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN npm install --global --no-audit --no-fund --cache /tmp/npm dirac-cli@0.4.37 && rm -rf /tmp/npm
