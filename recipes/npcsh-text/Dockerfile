ARG SALLYPORT_BASE
FROM ${SALLYPORT_BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
# Of npcsh itself only the characters are used, so what its shell needs is left out.
RUN python3 -m venv /opt/npcsh \
    && /opt/npcsh/bin/pip install --no-cache-dir --no-compile npcpy==2.1.25 \
    && /opt/npcsh/bin/pip install --no-cache-dir --no-compile --no-deps npcsh==2.1.1
ENV PATH=/opt/npcsh/bin:$PATH
# A run's image is read-only, so whatever is not compiled here would be compiled again by every run.
RUN HOME=/tmp/warm LITELLM_LOCAL_MODEL_COST_MAP=True python3 -c "import npcpy.llm_funcs" && rm -rf /tmp/warm
