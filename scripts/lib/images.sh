# shellcheck shell=bash
# What the tests that use Docker share. Source it after checks.sh. They pull nothing, and keep the images that they make.

docker info >/dev/null 2>&1 || fail "this test needs a Docker engine, and \`docker info\` finds none."
scripts/install compose

# need_debian_image RELEASE: makes epochcast-test-base:RELEASE, which has Debian's essential packages and no more.
need_debian_image() {
  docker image inspect "epochcast-test-base:$1" >/dev/null 2>&1 ||
    quietly scripts/make-base-image "epochcast-test-base:$1" "$1"
}

# build_image_from_tree TAG NEW_DIRECTORY: the Dockerfile's last stage, after a first one that copies the shipped build.
build_image_from_tree() {
  need_debian_image bookworm
  quietly scripts/build-shipped
  mkdir "$2"
  cp -r build-shipped/tree "$2"
  {
    printf '%s\n' 'ARG BASE_IMAGE' 'FROM scratch AS build' 'COPY tree /tree'
    sed -n '/^FROM ..BASE_IMAGE/,$p' docker/Dockerfile
  } >"$2/Dockerfile"
  quietly docker build --build-arg BASE_IMAGE=epochcast-test-base:bookworm --tag "$1" "$2"
}

# need_micromamba_image NEW_DIRECTORY: makes epochcast-test-micromamba, a stand-in for micromamba's image, of this
# machine's micromamba and the certificates that it trusts.
need_micromamba_image() {
  need_debian_image bookworm
  mkdir "$1"
  cp --dereference "$(command -v micromamba)" /etc/ssl/certs/ca-certificates.crt "$1"
  printf '%s\n' 'FROM epochcast-test-base:bookworm' 'COPY micromamba /usr/bin/' 'COPY ca-certificates.crt /etc/ssl/certs/' \
    'ENV MAMBA_ROOT_PREFIX=/opt/conda' 'USER nobody' >"$1/Dockerfile"
  quietly docker build --tag epochcast-test-micromamba "$1"
}

# Sets compose_program. It needs conda.sh.
find_compose() {
  if docker compose version >/dev/null 2>&1; then
    compose_program=(docker compose)
  else
    # Debian 12's docker-compose runs the cluster, but is too old for this test.
    compose_program=("$PWD/build/compose/bin/docker-compose")
    [[ -x ${compose_program[0]} ]] || quietly conda_create --prefix "$PWD/build/compose" docker-compose
  fi
}
