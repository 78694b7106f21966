ARG SALLYPORT_BASE
FROM ${SALLYPORT_BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-venv ripgrep \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/npcsh && /opt/npcsh/bin/pip install --no-cache-dir --no-compile 'npcsh[lite]==2.1.1'
ENV PATH=/opt/npcsh/bin:$PATH
