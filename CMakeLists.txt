cmake_minimum_required(VERSION 3.20)
project(benchkit LANGUAGES NONE)

install(DIRECTORY datasets methods baselines cuda DESTINATION benchkit/catalog)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(WARNING "No C++ compiler: benchkit will use its plain PyTorch operators.")
  return()
endif()

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

nanobind_add_module(_cpu NOMINSIZE benchkit/ops/csrc/module.cpp)
target_link_libraries(_cpu PRIVATE Threads::Threads)
install(TARGETS _cpu LIBRARY DESTINATION benchkit/ops)

# On Linux, GCC's OpenMP runtime is the one PyTorch has loaded, so both share one pool of threads.
# Elsewhere a second runtime would clash with PyTorch's, and plain threads are used.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_package(OpenMP REQUIRED)
  target_link_libraries(_cpu PRIVATE OpenMP::OpenMP_CXX)
endif()

# kernels.cpp includes every header, so a new operator's needs no line here or there.
file(GLOB headers CONFIGURE_DEPENDS benchkit/ops/csrc/*.h)
list(JOIN headers "\"\n#include \"" includes)
file(CONFIGURE OUTPUT every_header.h CONTENT "#include \"@includes@\"\n" @ONLY)

# The kernels are compiled once per instruction set; module.cpp picks among them at run time.
function(add_variant name)
  add_library(${name} OBJECT benchkit/ops/csrc/kernels.cpp)
  target_compile_definitions(${name} PRIVATE VARIANT=${name}_kernels)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  if(NOT MSVC)
    target_compile_options(${name} PRIVATE -O3 -fno-trapping-math -fopenmp-simd -Wall -Wextra ${ARGN})
  endif()
  target_link_libraries(_cpu PRIVATE ${name})
endfunction()

option(PORTABLE_ONLY "Leave out the AVX2 and AVX-512 kernels, for a quick build" OFF)
add_variant(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MSVC AND NOT PORTABLE_ONLY)
  add_variant(avx2 -mavx2 -mfma)
  add_variant(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  target_compile_definitions(_cpu PRIVATE X86_VARIANTS)
endif()
