ARG SALLYPORT_BASE
FROM ${SALLYPORT_BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-pil fonts-dejavu-core \
    && rm -rf /var/lib/apt/lists/*
