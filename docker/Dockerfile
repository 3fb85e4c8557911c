# From the top of the checkout: docker build --file docker/Dockerfile --tag epochcast .
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY scripts/install scripts/
COPY scripts/packages/build.apt scripts/packages/deb.apt scripts/packages/
RUN scripts/install build deb
COPY . .
RUN CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) scripts/make-debs

FROM ${BASE_IMAGE}
# A fixed id, so that a volume stays readable from one image to the next.
RUN useradd --uid 7401 --user-group --no-log-init --home-dir /var/lib/epochcast --shell /usr/sbin/nologin epochcast
COPY --from=build /src/build/packages/epochcast_*.deb /tmp/
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends /tmp/epochcast_*.deb \
 && apt-get clean \
 && rm -rf /tmp/epochcast_*.deb /var/lib/apt/lists/*

USER 7401:7401
# The image does not waive TLS: with neither certificates nor EPOCHCAST_INSECURE, a node refuses these addresses.
ENV EPOCHCAST_DATA_DIR=/var/lib/epochcast \
    EPOCHCAST_LISTEN=0.0.0.0:7401 \
    EPOCHCAST_PEER_LISTEN=0.0.0.0:7501
VOLUME /var/lib/epochcast
EXPOSE 7401
ENTRYPOINT ["epochcast"]
CMD ["serve"]
