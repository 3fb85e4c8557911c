# From the top of the checkout: docker build --file docker/Dockerfile --tag epochcast .
ARG BASE_IMAGE=debian:bookworm-slim
ARG BUILD_IMAGE=mambaorg/micromamba:2

# Compiler and libraries come from conda-forge, so any image with micromamba and a shell's tools will do.
FROM ${BUILD_IMAGE} AS build
USER root
WORKDIR /src
COPY scripts/renew-lock scripts/
COPY scripts/lib scripts/lib
COPY packaging/environment.yml packaging/*.lock packaging/
RUN bash -ec 'source scripts/lib/conda.sh; install_locked_packages'
COPY . .
RUN CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) scripts/build-shipped && mv build-shipped/tree /tree

FROM ${BASE_IMAGE}
# A fixed id, so that a volume stays readable from one image to the next.
RUN useradd --uid 7401 --user-group --no-log-init --home-dir /var/lib/epochcast --shell /usr/sbin/nologin epochcast \
 && install -d -o epochcast -g epochcast -m 700 /var/lib/epochcast
COPY --from=build /tree /usr

USER 7401:7401
# The image does not waive TLS: with neither certificates nor EPOCHCAST_INSECURE, a node refuses these addresses.
ENV EPOCHCAST_DATA_DIR=/var/lib/epochcast \
    EPOCHCAST_LISTEN=0.0.0.0:7401 \
    EPOCHCAST_PEER_LISTEN=0.0.0.0:7501
VOLUME /var/lib/epochcast
EXPOSE 7401
ENTRYPOINT ["epochcast"]
CMD ["serve"]
