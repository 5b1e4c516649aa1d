# archsel_select([SPEC ...] [DEFAULT ...] [VARIABLE name] [MINIMUM x.y] [PREFER ...] [DIALECT name]
#                [FALLBACK ...] [DROP_UNSUPPORTED])
#   Before enable_language(CUDA): sets CMAKE_CUDA_COMPILER and CMAKE_CUDA_ARCHITECTURES.
# archsel_subset(<variable> <spec>...)
#   The architectures for a kernel that has code for <spec>; empty when there are none.
# archsel_target_subset(<target> <spec>...)
#   Gives them to a target. An empty subset is an error.
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.25)
  message(FATAL_ERROR "archsel needs CMake 3.25 or newer")
endif()
cmake_policy(VERSION 3.25)

# Sets answer_<key> in the caller for each key of the bridge's answer.
function(_archsel_ask)
  get_filename_component(site "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../.." ABSOLUTE)
  foreach(python IN ITEMS "${ARCHSEL_PYTHON}" "${Python_EXECUTABLE}" "${Python3_EXECUTABLE}")
    if(python)
      set(_archsel_python "${python}")
      break()
    endif()
  endforeach()
  set(own_environment "")
  if(site MATCHES "/site-packages$")
    set(own_environment "${site}/../../../bin" "${site}/../../Scripts")
  endif()
  find_program(_archsel_python NAMES python3 python NAMES_PER_DIR NO_CACHE REQUIRED HINTS ${own_environment})
  execute_process(
    COMMAND "${_archsel_python}" -c
            "import sys; sys.path[0] = sys.argv.pop(1); from archsel.cmake.bridge import main; main()"
            "${site}" "CMAKE=${CMAKE_MAJOR_VERSION}.${CMAKE_MINOR_VERSION}.${CMAKE_PATCH_VERSION}" ${ARGN}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    TIMEOUT 300 RESULT_VARIABLE failed OUTPUT_VARIABLE answer ERROR_VARIABLE error)
  if(failed)
    string(REPLACE "\n" "\n " error "${error}")  # indented lines are not reflowed
    message(FATAL_ERROR "archsel failed (${failed}):\n ${error}")
  endif()
  foreach(key IN ITEMS architectures compiler toolkit source note warning)
    string(JSON ${key} GET "${answer}" ${key})
    set(answer_${key} "${${key}}" PARENT_SCOPE)
  endforeach()
  if(note)
    message(STATUS "archsel: ${note}")
  endif()
  if(warning)
    string(REPLACE "\n" "\n " warning "${warning}")
    message(WARNING " archsel: ${warning}")
  endif()
endfunction()

# Appends KEY=VALUE to `arguments`. Spaces separate a spec as well as semicolons do, and keep it one argument.
function(_archsel_argument key value)
  string(REGEX REPLACE "\\\\?;" " " value "${value}")
  set(arguments ${arguments} "${key}=${value}" PARENT_SCOPE)
endfunction()

function(archsel_select)
  cmake_parse_arguments(PARSE_ARGV 0 arg DROP_UNSUPPORTED "VARIABLE;MINIMUM;DIALECT" "SPEC;DEFAULT;PREFER;FALLBACK")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "archsel_select: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(CMAKE_CUDA_COMPILER_LOADED)
    message(FATAL_ERROR "archsel_select must come before CUDA is enabled: take CUDA out of project(), "
                        "and call enable_language(CUDA) after it")
  endif()

  set(arguments "TREE=${CMAKE_BINARY_DIR}/archsel-toolkit")
  foreach(key IN ITEMS SPEC DEFAULT VARIABLE MINIMUM PREFER DIALECT FALLBACK)
    _archsel_argument(${key} "${arg_${key}}")
  endforeach()
  if(arg_DROP_UNSUPPORTED)
    _archsel_argument(DROP_UNSUPPORTED 1)
  endif()
  _archsel_argument(ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
  foreach(name IN ITEMS ${arg_VARIABLE} TORCH_CUDA_ARCH_LIST CUDA_ARCH_NAME CUDA_ARCH_BIN CUDA_ARCH_PTX)
    _archsel_argument(ENV_${name} "${${name}}")
  endforeach()
  set(picking TRUE)
  if(CMAKE_CUDA_COMPILER AND NOT CMAKE_CUDA_COMPILER STREQUAL "${_ARCHSEL_PICKED}")
    set(picking FALSE)
    _archsel_argument(COMPILER "${CMAKE_CUDA_COMPILER}")
  endif()
  _archsel_ask(${arguments})

  if(picking)
    set(toolkit "${answer_toolkit} at ${answer_compiler}")
    if(CMAKE_CUDA_COMPILER AND NOT toolkit STREQUAL "${_ARCHSEL_TOOLKIT}")
      message(FATAL_ERROR "archsel: this build folder was set up for ${_ARCHSEL_TOOLKIT}, and now finds ${toolkit}. "
                          "CMake cannot change compilers in place: run cmake --fresh")
    endif()
    set(CMAKE_CUDA_COMPILER "${answer_compiler}" CACHE FILEPATH "CUDA compiler")
    set(_ARCHSEL_PICKED "${answer_compiler}" CACHE INTERNAL "")
    set(_ARCHSEL_TOOLKIT "${toolkit}" CACHE INTERNAL "")
  endif()
  # A build tool may run CMake again from a shell that lacks the variable.
  if(answer_source MATCHES "^(default|Auto)$" AND "${_ARCHSEL_SOURCE}" MATCHES "^[A-Z0-9_]+$")
    message(WARNING "archsel: ${_ARCHSEL_SOURCE} is no longer set, so the targets now come from ${answer_source}")
  endif()
  set(_ARCHSEL_SOURCE "${answer_source}" CACHE INTERNAL "")

  # Neither goes into the cache, where it would outlive a changed spec.
  unset(ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES "${answer_architectures}" PARENT_SCOPE)
  message(STATUS "archsel: ${answer_architectures} (from ${answer_source}, ${answer_toolkit})")
endfunction()

function(archsel_subset variable)
  if(NOT CMAKE_CUDA_COMPILER OR NOT CMAKE_CUDA_ARCHITECTURES OR "${ARGN}" STREQUAL "")
    message(FATAL_ERROR "archsel_subset needs a spec, and archsel_select before it")
  endif()
  set(arguments "")
  _archsel_argument(ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
  _archsel_argument(COMPILER "${CMAKE_CUDA_COMPILER}")
  _archsel_argument(SUBSET "${ARGN}")
  _archsel_ask(${arguments})
  set(${variable} "${answer_architectures}" PARENT_SCOPE)
endfunction()

function(archsel_target_subset target)
  archsel_subset(architectures ${ARGN})
  if(NOT architectures)
    message(FATAL_ERROR "archsel: ${target} has code for none of ${CMAKE_CUDA_ARCHITECTURES}. "
                        "Use archsel_subset to leave it out of such a build")
  endif()
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
endfunction()
