cmake_minimum_required(VERSION 3.20)
project(fmlm LANGUAGES CXX)

option(FMLM_WERROR "Treat compiler warnings as errors" OFF)
option(FMLM_BENCHMARKS "Also build benchmarks/cholesky.cpp" OFF)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# A system Eigen if there is one, else the headers of the cmeel-eigen build requirement.
find_package(Eigen3 3.4 CONFIG QUIET)
if(NOT Eigen3_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "from importlib.metadata import distribution as d; print(d('cmeel-eigen').locate_file('cmeel.prefix').as_posix())"
    OUTPUT_VARIABLE cmeel_prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE "${cmeel_prefix}/include/eigen3")
endif()

# The core becomes one extension module per processor level, so that no inline function is shared
# between levels. python/fmlm/_core picks one at import.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(FMLM_LEVELS "baseline;avx2;avx512" CACHE STRING "Processor levels to build")
else()
  set(FMLM_LEVELS "baseline" CACHE STRING "Processor levels to build")
endif()
if(MSVC)
  set(common_flags /bigobj /utf-8)
  set(avx2_flags /arch:AVX2)
  set(avx512_flags /arch:AVX512)
else()
  # GCC 12 reports its own AVX-512 headers as reading uninitialised values.
  set(common_flags -Wall -Wextra -fno-math-errno
                   "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()

# The bindings, and the files that only steer the kernels, are compiled once, for the baseline.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
set(steering "bindings/.*|minimize|stop_rules|team|evidence|noise|groups|sharing|network_problem|shortcuts")
string(APPEND steering "|attempt|fitter|diagnosis|search|draws|guesses")
set(common_sources ${sources})
list(FILTER common_sources INCLUDE REGEX "/cpp/(.*/)?(${steering})[.]cpp$")
list(REMOVE_ITEM sources ${common_sources})

# Files are compiled in a few large groups, so that Eigen's templates are instantiated less often.
foreach(source IN LISTS sources common_sources)
  string(REGEX MATCH "/cpp/(bindings|curves)/[^/]*$" matched ${source})
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP "group_${CMAKE_MATCH_1}")
endforeach()
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

function(configure target)
  target_include_directories(${target} PRIVATE cpp)
  target_compile_features(${target} PRIVATE cxx_std_20)
  # One alignment at every level lets the common files pass Eigen's objects to any of them.
  target_compile_definitions(${target} PRIVATE EIGEN_DONT_PARALLELIZE EIGEN_MAX_ALIGN_BYTES=64)
  target_compile_options(${target} PRIVATE ${common_flags} ${ARGN})
  target_link_libraries(${target} PRIVATE Eigen3::Eigen Threads::Threads)
  set_target_properties(${target} PROPERTIES
    COMPILE_WARNING_AS_ERROR ${FMLM_WERROR} UNITY_BUILD_MODE GROUP
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
endfunction()

add_library(common OBJECT ${common_sources})
configure(common)
target_link_libraries(common PRIVATE pybind11::module)

foreach(level IN LISTS FMLM_LEVELS)
  add_library(core_${level} OBJECT ${sources})
  configure(core_${level} ${${level}_flags})

  # Of an inline function that both have, the linker keeps the first copy, which is the level's.
  pybind11_add_module(${level} NO_EXTRAS $<TARGET_OBJECTS:core_${level}> $<TARGET_OBJECTS:common>)
  target_link_libraries(${level} PRIVATE Threads::Threads)
  set_target_properties(${level} PROPERTIES OUTPUT_NAME native LIBRARY_OUTPUT_DIRECTORY ${level})
  install(TARGETS ${level} DESTINATION fmlm/_core/${level})

  if(FMLM_BENCHMARKS)
    add_executable(cholesky_${level} benchmarks/cholesky.cpp cpp/compute/team.cpp
                   cpp/compute/products.cpp cpp/solver/cholesky.cpp)
    configure(cholesky_${level} ${${level}_flags})
  endif()
endforeach()
