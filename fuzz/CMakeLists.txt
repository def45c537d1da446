# The whole project under AddressSanitizer and UndefinedBehaviorSanitizer, and its fuzzers. Needs Clang.
cmake_minimum_required(VERSION 3.20)
project(circleopt_fuzz LANGUAGES CXX)

set(SANITIZE_LEVEL -O0 CACHE STRING "-O1 takes three times as long to build, and pays in a long fuzzing run")
set(CMAKE_BUILD_TYPE Sanitized)
# The assertions catch an index that leaves its span but stays inside an allocation. The checks of vptr and
# function cost much compile time, and misfire between Python's shared objects.
add_compile_options(${SANITIZE_LEVEL} -gline-tables-only -D_GLIBCXX_ASSERTIONS
                    -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function -fno-sanitize-recover=all)
# Without inlining, every small function would pay for these hints to the fuzzer, which help only in a long run.
if(SANITIZE_LEVEL STREQUAL -O0)
  add_compile_options(-fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
endif()
# In place of -O3, which takes minutes with the sanitizers. The kernels' coverage would tell a fuzzer little.
set(CIRCLEOPT_KERNEL_OPTIONS -fno-sanitize=fuzzer-no-link CACHE STRING "")
set(CIRCLEOPT_BINDING_OPTIONS -fno-sanitize=fuzzer-no-link CACHE STRING "")  # no fuzzer links them
add_subdirectory(.. circleopt)

target_precompile_headers(circleopt_core PRIVATE <algorithm> <cmath> <cstring> <deque> <functional> <map> <memory>
                          <numeric> <optional> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>
                          [["ir/model.h"]])
if(TARGET _core)
  target_precompile_headers(_core PRIVATE <pybind11/numpy.h> <pybind11/pybind11.h> <pybind11/stl.h>)
endif()

file(GLOB fuzzers CONFIGURE_DEPENDS fuzz_*.cpp)
foreach(source ${fuzzers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE circleopt::core)
  target_link_options(${name} PRIVATE -fsanitize=address,undefined,fuzzer)
endforeach()
