ARG SALLYPORT_CODING_BASE
FROM ${SALLYPORT_CODING_BASE}
RUN npm install --global --no-audit --no-fund --cache /tmp/npm @earendil-works/pi-coding-agent@1.10.0 && rm -rf /tmp/npm
