# From the checkout:
#   docker build -f infra/Dockerfile -t facewright .
#   docker build -f infra/Dockerfile -t facewright:cuda --build-arg DEVICE=cuda .
# CUDA and cuDNN come as wheels, so both start from one base. The host needs the driver, and
# `docker run --gpus all`.
ARG DEVICE=cpu

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/facewright/bin:$PATH

FROM base AS environment
RUN python -m venv /opt/facewright
WORKDIR /checkout
COPY . .

FROM environment AS cpu
RUN pip install --constraint constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch \
    && pip install --constraint constraints.txt ".[demo,servers]"

FROM environment AS cuda
RUN pip install --constraint constraints.txt ".[demo,servers]" \
    && pip uninstall --yes onnxruntime \
    && pip install --constraint constraints.txt \
        "onnxruntime-gpu[cuda,cudnn]==$(sed -n 's/^onnxruntime==//p' constraints.txt)"

FROM ${DEVICE} AS chosen

FROM base
# Debian drops superseded versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 facewright
COPY --from=chosen /opt/facewright /opt/facewright
USER 1000
WORKDIR /home/facewright
# A killed stage's processes need an init to reap them.
ENTRYPOINT ["tini", "-s", "--"]
CMD ["facewright", "--help"]
