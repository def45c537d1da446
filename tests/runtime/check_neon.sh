#!/bin/sh
# Cross-builds the delegate for 64-bit Arm as docs/delegate.md says, and holds that build's kernels to the reference
# under qemu. On Debian it needs the packages cmake, g++-aarch64-linux-gnu and qemu-user.
set -eu
cd "$(dirname "$0")/../.."
build=build/arm64
cmake -S runtime -B $build --toolchain "$PWD/runtime/aarch64-linux-gnu.cmake" -DCMAKE_CXX_FLAGS=-Werror >/dev/null
cmake --build $build --parallel "${JOBS:-$(getconf _NPROCESSORS_ONLN)}" --target circleopt_delegate simd_check >/dev/null
aarch64-linux-gnu-nm --dynamic --defined-only $build/libcircleopt_delegate.so | grep -q tflite_plugin_create_delegate

# qemu 7 itself aborts when the child of a threaded process starts a thread.
qemu-aarch64 -L /usr/aarch64-linux-gnu $build/simd_check --no-fork neon neondot
