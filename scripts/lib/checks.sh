# shellcheck shell=bash
# What the test-* scripts share. Source it from the top of the checkout.

step() { printf '[%3d s] %s\n' "$SECONDS" "$*"; }

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Repeats a command until it succeeds.
await() {
  local deadline=$((SECONDS + 60)) output
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"$'\n'"$output"
    sleep 0.2
  done
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || fail "$*"$'\n'"$output"
}

# expect_refusal TEXT COMMAND...: the command must fail, and say TEXT.
expect_refusal() {
  local text=$1 output
  shift
  if output=$("$@" 2>&1); then fail "this should have been refused: $*"; fi
  [[ $output == *"$text"* ]] || fail "this failed without saying '$text': $*"$'\n'"$output"
}

# Prints so many unused ports, from below the range that outgoing connections draw on.
free_ports() {
  seq 10000 19999 | grep -vxFf <(ss -Htan | awk '{ sub(/.*:/, "", $4); print $4 }') | shuf -n "$1"
}

# manual PAGE [HEADING]: prints the commands under that heading, or all. test_manual.py looks for these calls.
manual() {
  awk -v heading="${2:-}" '
    /^ *```/ { fenced = !fenced; wanted = fenced && (within || heading == "") && $1 == "```sh"; next }
    !fenced && sub(/^#+ /, "") { gsub(/`/, ""); within = $0 == heading }
    wanted { print; found = 1 }
    END { if (!found) print "echo The manual has no such commands. >&2; false" }' "$1"
}

# Runs the commands on standard input, and fails at the first that does.
follow() { bash -euxo pipefail -c "$(cat)"; }

# A developer's own settings must not point a test at a real cluster.
unset "${!EPOCHCAST_@}"
trap 'exit 130' INT
trap 'exit 143' TERM
