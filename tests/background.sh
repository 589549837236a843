# shellcheck shell=bash
# The tests mostly wait for brokers, so a build can use the cores meanwhile. One for each script.

# start_in_background COMMAND...: runs it at the lowest priority, and keeps its output.
start_in_background() {
  background_output=$(mktemp)
  # In a process group of its own, so that a failing script can end all of it.
  set -m
  nice -n 19 "$@" </dev/null &>"$background_output" &
  background_job=$!
  set +m
  trap 'kill -- "-$background_job" 2>/dev/null || true; rm -f "$background_output"' EXIT
}

# Waits for the command, shows its output, and fails if it did.
finish_background() {
  local status=0
  wait "$background_job" || status=$?
  trap - EXIT
  cat "$background_output"
  rm -f "$background_output"
  return "$status"
}
