#!/bin/bash
# Runs the programs that `cargo xtask pack` put beside this script.
set -u
here=$(cd "$(dirname "$0")" && pwd)

usage() {
    cat <<'END'
usage: run tests|examples|benches [NAME [ARGUMENT...]]

Runs every program of that kind, or the one called NAME, and fails if any does.
  GPU_DEVICE       the device: cuda by default; or hip, offload, cpu
  GPU_TEST_LANE    the lane that the tests take this for: the device's back end by default
  GPU_TEST_RUNNER  words, one a line, to put before each program, such as another loader
END
}

kind=${1:-help}
case $kind in
    tests | examples | benches) shift ;;
    help) usage; exit 0 ;;
    *) usage >&2; exit 2 ;;
esac
programs=("$here/$kind"/*)
if [ $# -gt 0 ]; then programs=("$here/$kind/$1"); shift; fi
if [ ! -x "${programs[0]}" ]; then echo "this pack has no ${programs[0]#"$here"/}" >&2; exit 2; fi
if [ "$kind" = benches ]; then set -- --bench "$@"; fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export GPU_DEVICE=${GPU_DEVICE:-cuda}
export GPU_TEST_LANE=${GPU_TEST_LANE:-${GPU_DEVICE%%:*}}
export GPU_TEST_RUNNER=${GPU_TEST_RUNNER:-}
export GPU_TEST_SKIPS=$scratch/skips
export GPU_CACHE=${GPU_CACHE:-$scratch/cache}
export CRITERION_HOME=${CRITERION_HOME:-$here/criterion}
mapfile -t runner < <(printf %s "$GPU_TEST_RUNNER")

failed=()
for program in "${programs[@]}"; do
    echo "== ${program#"$here"/} on $GPU_DEVICE"
    : >"$GPU_TEST_SKIPS"
    GPU_TEST_BINARY=$program "${runner[@]}" "$program" "$@" || failed+=("${program##*/}")
    if [ "${program##*/}" = gpu-core-conformance ] && [ $# = 0 ]; then
        GPU_TEST_BINARY=$program "${runner[@]}" "$program" --ignored --test-threads=1 || failed+=("${program##*/}, alone")
    fi
    sort -u "$GPU_TEST_SKIPS" | sed 's/^/skipped: /'
done
if [ ${#failed[@]} -gt 0 ]; then echo "FAILED: ${failed[*]}"; exit 1; fi
