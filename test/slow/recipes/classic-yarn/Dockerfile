# Like the official Node images, which come with classic yarn.
ARG SALLYPORT_BASE
FROM ${SALLYPORT_BASE}
RUN command -v yarn || npm install --global yarn@1
