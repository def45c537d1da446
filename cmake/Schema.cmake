# Finds FlatBuffers, and generates from schema/ what the core includes. Sets generated_dir and schema_outputs.

find_program(FLATC flatc)
if(FLATC)
  # The compiler and the headers must be one release, so look beside the compiler first.
  get_filename_component(flatc_dir ${FLATC} DIRECTORY)
  find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h HINTS ${flatc_dir}/../include NO_CMAKE_PATH)
endif()
if(NOT FLATC OR NOT FLATBUFFERS_INCLUDE_DIR)
  message(FATAL_ERROR "FlatBuffers' compiler and headers are needed. Install Debian's flatbuffers-compiler and "
                      "libflatbuffers-dev, or conda-forge's or Homebrew's flatbuffers.")
endif()

set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(GLOB schemas ${PROJECT_SOURCE_DIR}/schema/*.fbs)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schemas})

# Accessors, for cpp/format alone.
foreach(name enums options common circle tflite)
  list(APPEND schema_outputs ${generated_dir}/wire/${name}_generated.h)
endforeach()
add_custom_command(
  OUTPUT ${schema_outputs}
  COMMAND ${FLATC} --cpp --scoped-enums --no-warnings -o ${generated_dir}/wire ${schemas}
  DEPENDS ${schemas})

# The binary schema of the options, as the items of an array.
execute_process(
  COMMAND ${FLATC} --binary --schema --no-warnings -o ${generated_dir}/wire options.fbs
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/schema
  COMMAND_ERROR_IS_FATAL ANY)
file(READ ${generated_dir}/wire/options.bfbs digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," items "${digits}")
file(CONFIGURE OUTPUT ${generated_dir}/schema/options_bfbs.inc CONTENT "${items}\n")

# The enums, without FlatBuffers' headers: their syntax is nearly C++'s.
file(READ ${PROJECT_SOURCE_DIR}/schema/enums.fbs enums)
string(REPLACE "namespace wire;" "#pragma once\n#include <cstdint>\nnamespace circleopt {" enums "${enums}")
string(REPLACE "\nenum " "\nenum class " enums "${enums}")
string(REPLACE ": byte {" ": int8_t {" enums "${enums}")
string(REPLACE ": uint {" ": uint32_t {" enums "${enums}")
string(REPLACE "\n}" "\n};" enums "${enums}")
file(CONFIGURE OUTPUT ${generated_dir}/schema/enums.h CONTENT "${enums}}\n")
