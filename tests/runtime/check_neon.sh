#!/bin/sh
# Checks the NEON kernels against the reference on a machine that is not Arm.
# On Debian it needs the packages g++-aarch64-linux-gnu and qemu-user.
set -eu
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
aarch64-linux-gnu-g++ -std=c++20 -O3 -Wall -Wextra -Werror -static -pthread -Iruntime \
  runtime/simd/*.cpp tests/runtime/simd_check.cpp -o "$scratch/simd_check"
# qemu 7 itself aborts when the child of a threaded process starts a thread.
qemu-aarch64 "$scratch/simd_check" --no-fork neon
