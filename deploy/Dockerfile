# From the repository's root:
#   docker build -f deploy/Dockerfile -t binfleet:cpu .
#   docker build -f deploy/Dockerfile -t binfleet:cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu

FROM debian:12-slim AS build
ARG DEVICE
WORKDIR /src
COPY . .
RUN if [ "$DEVICE" = cpu ]; then export BINFLEET_CUDA=OFF; fi \
    && ./dev package \
    && mkdir /opt/binfleet \
    && tar -xf dist/binfleet-*.tar.gz -C /opt/binfleet --strip-components=1 --no-same-owner

FROM debian:12-slim AS cpu-base

# The CUDA runtime is linked in, and the engine brings the driver. That leaves NCCL.
FROM nvidia/cuda:13.0.2-base-ubuntu24.04 AS cuda-base
COPY --from=build /src/build/package/toolchain/lib/libnccl.so.2 /usr/lib/

# hadolint ignore=DL3006
FROM ${DEVICE}-base
# For S3 over HTTPS.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/binfleet /opt/binfleet
ENV PATH=/opt/binfleet/bin:$PATH
# A new volume takes its owner from the folder that it is mounted on.
RUN install -d -o 10001 -g 10001 -m 700 /data /keys /keys/coordinator /keys/worker
# By number, which lets Kubernetes see that it is not root.
USER 10001:10001
EXPOSE 7460 7461
CMD ["binfleet", "--help"]
