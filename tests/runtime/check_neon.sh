#!/bin/sh
# Checks the NEON kernels against the reference on a machine that is not Arm.
# On Debian it needs CMake, Ninja and the packages g++-aarch64-linux-gnu and qemu-user.
set -eu
cd "$(dirname "$0")/../.."
cmake -S runtime -B build/neon -G Ninja -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CXX_FLAGS=-Werror -DCMAKE_EXE_LINKER_FLAGS=-static >/dev/null
cmake --build build/neon --target simd_check -j "$(nproc)" -- --quiet
# qemu 7 itself aborts when the child of a threaded process starts a thread.
qemu-aarch64 build/neon/simd_check --no-fork neon
