cmake_minimum_required(VERSION 3.20)
project(circleopt LANGUAGES CXX)

option(CIRCLEOPT_PYTHON "Build the Python module" OFF)
option(CIRCLEOPT_EXAMPLES "Build the C++ example and the check of the tuned kernels" OFF)
option(CIRCLEOPT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${CIRCLEOPT_WERROR}>:-Werror>)
# GCC 12 warns wrongly inside std::string: in operator+ (its bug 105329), and on moving the copy of a long literal.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict -Wno-array-bounds -Wno-stringop-overread)
endif()

include(cmake/Schema.cmake)
find_package(Threads REQUIRED)
add_subdirectory(runtime)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/*.cpp)
set(binding_sources ${core_sources})
list(FILTER binding_sources INCLUDE REGEX "/cpp/bindings/[^/]*$")
list(FILTER core_sources EXCLUDE REGEX "/cpp/bindings/[^/]*$")
# At -O2, GCC would vectorize only loops of a fixed length.
file(GLOB_RECURSE kernel_sources cpp/ops/*.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
# These mostly build graphs or text. -O1 compiles them in two thirds of the time.
file(GLOB_RECURSE cold_sources cpp/chef/*.cpp cpp/codegen/*.cpp cpp/quantization/*.cpp cpp/recurrent/lower/*.cpp
     cpp/passes/*.cpp cpp/targets/*.cpp)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

# Operators and passes register themselves, so users link the objects: an archive would lose them.
add_library(circleopt_core OBJECT ${core_sources} ${schema_outputs})
add_library(circleopt::core ALIAS circleopt_core)
target_compile_features(circleopt_core PUBLIC cxx_std_20)
target_compile_definitions(circleopt_core PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
target_include_directories(circleopt_core PUBLIC cpp ${generated_dir})
target_include_directories(circleopt_core SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR} ${generated_dir}/wire)
target_link_libraries(circleopt_core PUBLIC circleopt::runtime)

# Half the time of a file goes to the standard headers. GCC cannot use them precompiled under other flags.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_precompile_headers(circleopt_core PRIVATE <algorithm> <cmath> <deque> <functional> <map> <memory> <optional>
                            <span> <string> <unordered_map> <unordered_set> <variant> <vector>)
endif()

if(CIRCLEOPT_EXAMPLES)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_subdirectory(examples/own_pass)
  add_executable(simd_check tests/runtime/simd_check.cpp)
  target_link_libraries(simd_check PRIVATE circleopt::runtime)
endif()

if(CIRCLEOPT_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  set(CIRCLEOPT_BINDING_OPTIONS -O1 CACHE STRING "How the bindings are optimized: they compile slowly, and do little")
  target_compile_options(_core PRIVATE ${CIRCLEOPT_BINDING_OPTIONS})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_precompile_headers(_core PRIVATE <pybind11/numpy.h> <pybind11/pybind11.h> <pybind11/stl.h>)
  endif()
  target_link_libraries(_core PRIVATE circleopt::core)
  install(TARGETS _core DESTINATION circleopt)
  # `circleopt compile` copies its kernels from here.
  install(DIRECTORY runtime/portable runtime/cortex_m DESTINATION circleopt/kernels)
endif()
