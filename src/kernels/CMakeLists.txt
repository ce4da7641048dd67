target_sources(ferry PRIVATE
  block_copier.cpp
  bytes.cpp
  cast.cpp
  kernel_set.cpp
  machine.cpp
  openmp_team.cpp
  plan.cpp
  portable/casts.cpp
  portable/moves.cpp
  read_ahead.cpp
  rearrange.cpp
  strategy.cpp
  streamed_transpose.cpp
  strided.cpp
  transpose.cpp)
target_link_libraries(ferry PRIVATE ${CMAKE_DL_LIBS})

include(${PROJECT_SOURCE_DIR}/cmake/Highway.cmake)
if(NOT FERRY_HAS_HIGHWAY)
  return()
endif()
target_compile_definitions(ferry PRIVATE FERRY_HAS_HIGHWAY)

# Compiles the SIMD kernels for one instruction set. Further arguments are definitions.
function(ferry_add_simd_kernels target)
  add_library(${target} OBJECT
    simd/casts.cpp simd/shuffles.cpp simd/streamed_transposes.cpp simd/streams.cpp simd/transposes.cpp)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_definitions(${target} PRIVATE ${ARGN})
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:ferry,COMPILE_OPTIONS>)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${target} SYSTEM PRIVATE ${FERRY_HIGHWAY_INCLUDE_DIR})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_sources(ferry PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

ferry_add_simd_kernels(ferry_simd)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" FERRY_PROCESSOR_IS_X86_64)
if(FERRY_PROCESSOR_IS_X86_64)
  ferry_add_simd_kernels(ferry_simd_avx512 FERRY_COMPILE_AVX512)
endif()
