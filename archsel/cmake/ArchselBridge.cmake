# Private: asks archsel's Python side, bridge.py.
include_guard(GLOBAL)

# Appends KEY=VALUE to `arguments`. Spaces separate a spec as well as semicolons do, and keep it one argument.
function(_archsel_argument key value)
  string(REGEX REPLACE "\\\\?;" " " value "${value}")
  set(arguments ${arguments} "${key}=${value}" PARENT_SCOPE)
endfunction()

# Sets answer_<key> in the caller for each key of the answer, and shows its warnings.
function(_archsel_ask question)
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
            "${site}" "ASK=${question}" "CMAKE=${CMAKE_MAJOR_VERSION}.${CMAKE_MINOR_VERSION}.${CMAKE_PATCH_VERSION}"
            "BUILD=${CMAKE_BINARY_DIR}" ${ARGN}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    TIMEOUT 300 RESULT_VARIABLE failed OUTPUT_VARIABLE answer ERROR_VARIABLE error)
  if(failed)
    string(REPLACE "\n" "\n " error "${error}")  # indented lines are not reflowed
    message(FATAL_ERROR "archsel failed (${failed}):\n ${error}")
  endif()
  string(JSON count LENGTH "${answer}")
  foreach(number RANGE 1 ${count})
    math(EXPR index "${number} - 1")
    string(JSON key MEMBER "${answer}" ${index})
    string(JSON value GET "${answer}" ${key})
    set(answer_${key} "${value}" PARENT_SCOPE)
    if(key STREQUAL "warning" AND value)
      string(REPLACE "\n" "\n " value "${value}")
      message(WARNING " archsel: ${value}")
    endif()
  endforeach()
endfunction()
