# shellcheck shell=bash
# What the tests that use Docker share. Source it after checks.sh. They pull nothing, and keep the images that they make.

docker info >/dev/null 2>&1 || fail "this test needs a Docker engine, and \`docker info\` finds none."
scripts/install compose

# need_debian_image RELEASE: makes epochcast-test-base:RELEASE, which has Debian's essential packages and no more.
need_debian_image() {
  docker image inspect "epochcast-test-base:$1" >/dev/null 2>&1 ||
    quietly scripts/make-base-image "epochcast-test-base:$1" "$1"
}
