# From the repository's root:
#   docker build -f docker/Dockerfile -t relatum:cpu .
#   docker build -f docker/Dockerfile -t relatum:gpu --build-arg DEVICE=cuda .
# The CUDA libraries come from pip, so both images share a slim base.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS build
ARG DEVICE=cpu
RUN python3 -m venv /opt/relatum
COPY docker/requirements-${DEVICE}.txt /src/requirements.txt
RUN /opt/relatum/bin/pip install --no-cache-dir --no-deps -r /src/requirements.txt
COPY pyproject.toml README.md LICENSE /src/
COPY service /src/service
COPY model_export /src/model_export
RUN /opt/relatum/bin/pip install --no-cache-dir --no-deps /src \
    && RELATUM_CACHE=/opt/relatum/cache /opt/relatum/bin/relatum fetch --detector --device ${DEVICE} \
    && mkdir /opt/state \
    && chmod -R a+rX /opt/relatum

FROM ${BASE}
ARG DEVICE=cpu
COPY --from=build /opt/relatum /opt/relatum
# Camera memory is kept here, if a bundle has it. Nothing else is ever written,
# but for the workers' counts in /dev/shm.
COPY --from=build --chown=10001:10001 /opt/state /var/lib/relatum
ENV PATH=/opt/relatum/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONDONTWRITEBYTECODE=1 \
    HF_HUB_OFFLINE=1 \
    RELATUM_CACHE=/opt/relatum/cache \
    RELATUM_MEMORY=/var/lib/relatum/cameras.db \
    RELATUM_DEVICE=${DEVICE} \
    RELATUM_HOST=0.0.0.0 \
    RELATUM_PORT=8000 \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:' + os.environ['RELATUM_PORT'] + '/health/ready', timeout=4)"]
ENTRYPOINT ["relatum"]
CMD ["serve"]
