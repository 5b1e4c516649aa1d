# cmake -B build && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(halfsum LANGUAGES CXX)

if(NOT SKBUILD)  # scikit-build-core finds the module by itself
  execute_process(COMMAND archsel cmake-dir OUTPUT_VARIABLE archsel_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND CMAKE_MODULE_PATH "${archsel_dir}")
endif()
include(Archsel)
archsel_select(DEFAULT "7.0 7.5 8.0 9.0 10.0 12.0+PTX" MINIMUM 5.3)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

add_executable(halfsum halfsum.cu)
target_link_libraries(halfsum PRIVATE CUDA::cudart_static)
if(SKBUILD)
  install(TARGETS halfsum DESTINATION "${SKBUILD_SCRIPTS_DIR}")
endif()
