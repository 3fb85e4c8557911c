# shellcheck shell=bash

# Waits until no other script works in this directory, and keeps the others out until this one ends.
take_turn() {
  mkdir -p "$1"
  exec 9<"$1"
  flock 9
}
