include(${PROJECT_SOURCE_DIR}/cmake/CudaHeaders.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Nvcc.cmake)
if(NOT TARGET ferry::cuda_headers)
  return()
endif()

set(embedded_ptx ${CMAKE_CURRENT_BINARY_DIR}/embedded_ptx.cpp)
if(FERRY_NVCC_COMMAND)
  cmake_path(REPLACE_FILENAME FERRY_NVCC ptxas OUTPUT_VARIABLE ptxas)
  set(ptx_files "")
  foreach(kernel move fill cast decode)
    set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${kernel}.ptx)
    list(APPEND ptx_files ${ptx})
    # The first flag lets kernels call constexpr code. The second keeps their rounding the host's.
    add_custom_command(OUTPUT ${ptx}
      COMMAND ${FERRY_NVCC_COMMAND} --expt-relaxed-constexpr --fmad=false -ptx -arch=compute_75
        -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -MD -MF ${ptx}.d -MT ${ptx}
        -DFERRY_KERNEL_${kernel} ${CMAKE_CURRENT_SOURCE_DIR}/device/entries.cu -o ${ptx}
      DEPENDS device/entries.cu
      DEPFILE ${ptx}.d
      COMMENT "Compiling the CUDA kernel ${kernel} to PTX"
      VERBATIM)
  endforeach()
  add_custom_command(OUTPUT ${embedded_ptx}
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_BINARY_DIR} -DPTXAS=${ptxas}
      -DOUTPUT=${embedded_ptx} -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedPtx.cmake
    DEPENDS ${ptx_files} EmbedPtx.cmake embedded_ptx.cpp.in
    VERBATIM)
  add_custom_target(ferry_ptx DEPENDS ${embedded_ptx})
  add_dependencies(ferry ferry_ptx)
else()
  message(STATUS "No working nvcc: CUDA will change layouts and dtypes on the host")
  configure_file(embedded_ptx.cpp.in ${embedded_ptx} @ONLY)
endif()

target_sources(ferry PRIVATE
  allocator.cpp
  api.cpp
  backend.cpp
  context.cpp
  copier.cpp
  cuda_driver.cpp
  iteration_space.cpp
  kernels.cpp
  marker.cpp
  memset.cpp
  module.cpp
  numa.cpp
  pinned_memory.cpp
  pointers.cpp
  queue.cpp
  registrations.cpp
  results.cpp
  ${embedded_ptx})
target_compile_definitions(ferry PRIVATE FERRY_HAS_CUDA)
target_include_directories(ferry SYSTEM PRIVATE ${FERRY_CUDA_INCLUDE_DIR})
target_link_libraries(ferry PRIVATE ${CMAKE_DL_LIBS})
