# From the repository's root: docker build -f deploy/Dockerfile --target TARGET .
FROM python:3.11-slim-bookworm AS runtime
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

FROM runtime AS wheel
WORKDIR /src
COPY . .
RUN pip wheel --no-deps --wheel-dir /wheel .

FROM runtime AS base
# A new volume takes its owner from the folder that it is first mounted on. Most of /srv is the demo's.
RUN groupadd --gid 10001 fedvib \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/fedvib --no-create-home fedvib \
 && install -d -o fedvib -g fedvib -m 700 /var/lib/fedvib /srv/secrets \
      /srv/alpha /srv/beta /srv/gamma /srv/aggregator /srv/broker /srv/sensors
COPY constraints.txt deploy/make_secrets.py deploy/requirements/ /opt/
RUN chmod -R a+rX /opt
ENV PIP_CONSTRAINT=/opt/constraints.txt
WORKDIR /var/lib/fedvib

FROM base AS aggregator
RUN pip install -r /opt/aggregator.txt
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-deps /wheel/*.whl
USER 10001:10001
CMD ["fedvib", "aggregator", "--config", "/etc/fedvib/aggregator.toml"]

FROM base AS diagnosis
RUN pip install -r /opt/diagnosis.txt
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-deps /wheel/*.whl
USER 10001:10001
CMD ["fedvib", "edge", "--config", "/etc/fedvib/edge.toml"]

# PyPI's torch brings the CUDA libraries with it, and the host brings the driver.
FROM base AS cuda
RUN pip install torch
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install /wheel/*.whl
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
CMD ["fedvib", "edge", "--config", "/etc/fedvib/edge.toml"]

FROM base AS gateway
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-deps --index-url "$TORCH_INDEX" torch
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install /wheel/*.whl
USER 10001:10001
CMD ["fedvib", "edge", "--config", "/etc/fedvib/edge.toml"]
