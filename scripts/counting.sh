# shellcheck shell=bash
# Runs stages of tests and adds up their results. Sourcing it sources common.sh.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

passed=0 failed=0 skipped=0
log=$build/$(basename "$0")-stage.log

# The number before WORD in the log's last line.
summary_count() { tail -n 1 "$log" | grep -oP "\d+(?= $1)" || echo 0; }

# Runs a command whose last line counts its results. A failure counts even if that line is missing.
run_counted() {
  local status=0 failures
  "$@" 2>&1 | tee "$log" || status=$?
  failures=$(($(summary_count failed) + $(summary_count error)))
  passed=$((passed + $(summary_count passed)))
  skipped=$((skipped + $(summary_count skipped)))
  failed=$((failed + (status != 0 && failures == 0 ? 1 : failures)))
}

# unit_tests BUILD [CTEST_OPTION...]
# ctest counts programs and hides their output, so the cases and the skips are read from its log.
unit_tests() {
  local folder=$1 status=0
  shift
  ctest --test-dir "$folder" --parallel "$(nproc)" --output-on-failure --no-tests=error --timeout 600 "$@" || status=$?
  awk '/^\[ RUN +\]/ { running = $NF }
       /^skipped: / { print running, $0 }
       running && /^\[ +(OK|FAILED|SKIPPED) +\]/ { count[$2]++; running = "" }
       /^Test Failed/ && running { count["FAILED"]++; running = "" }
       END { printf "cmocka: %d passed, %d failed, %d skipped\n", count["OK"], count["FAILED"], count["SKIPPED"] }' \
    "$folder/Testing/Temporary/LastTest.log"
  return $status
}

# Fails if any test has.
print_counts() {
  ((skipped == 0)) || say "$skipped skipped, for the reasons given above"
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
