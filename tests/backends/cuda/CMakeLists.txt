include(${PROJECT_SOURCE_DIR}/cmake/Nvcc.cmake)
if(NOT TARGET ferry_cuda_sim OR NOT FERRY_NVCC_COMMAND)
  ferry_skip_tests(Cuda "cuda.h 13.0 and nvcc on Linux")
endif()
if(NOT TARGET ferry_cuda_sim)
  return()
endif()

add_library(cuda_application STATIC application.cpp)
target_include_directories(cuda_application PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cuda_application PUBLIC ferry_test_support ferry::cuda_headers)
ferry_enable_warnings(cuda_application)

ferry_add_test(cuda_tests
  driver_test.cpp
  fast_paths_test.cpp
  faults_test.cpp
  field_cases_test.cpp
  footprint_test.cpp
  foreign_memory_test.cpp
  iteration_space_test.cpp
  memory_test.cpp
  simulated_machine.cpp)
target_link_libraries(cuda_tests PRIVATE cuda_application ferry_cuda_sim)
ferry_compile_quickly(cuda_tests)
add_test(NAME FastPaths.StagingFollowsALargerMachine
  COMMAND cuda_tests --gtest_filter=FastPaths.EachStagingThread*)
set_tests_properties(FastPaths.StagingFollowsALargerMachine PROPERTIES ENVIRONMENT FERRY_THREADS=8)

# The conformance suite and the kernels' tests: for a real GPU, and for the simulated one.
add_library(cuda_kernel_tests OBJECT kernels_test.cpp)
target_link_libraries(cuda_kernel_tests PUBLIC cuda_application)
ferry_enable_warnings(cuda_kernel_tests)
target_compile_options(cuda_kernel_tests PRIVATE -O0)
foreach(driver real simulated)
  add_executable(cuda_${driver}_conformance ${driver}_subject.cpp)
  target_link_libraries(cuda_${driver}_conformance PRIVATE ferry::conformance cuda_kernel_tests)
  ferry_enable_warnings(cuda_${driver}_conformance)
endforeach()
target_link_libraries(cuda_simulated_conformance PRIVATE ferry_cuda_sim)

# Runs it with settings such as SEED=1. The last device is there to be lost.
function(add_conformance_run name)
  cmake_parse_arguments(run "" "FILTER;DEVICE" "CONFIGURATIONS" ${ARGN})
  add_test(NAME ${name} CONFIGURATIONS ${run_CONFIGURATIONS}
    COMMAND cuda_simulated_conformance --gtest_brief=1 --gtest_filter=*${run_FILTER})
  set(settings DEVICES=3 LOSS_SPREADS=0 ${run_UNPARSED_ARGUMENTS})
  list(TRANSFORM settings PREPEND FERRY_SIM_)
  # The suite lists every device, and opening WebGPU's would take longer than all the rest.
  list(APPEND settings FERRY_WGPU_LIBRARY=/dev/null)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${settings};FERRY_DEVICE=cuda:${run_DEVICE}" TIMEOUT 300)
endfunction()

set(no_kernels FAIL_CALL=222:1+:cuModuleLoadData)
add_conformance_run(CudaConformance.NewDriver DEVICE 0 SEED=1)
add_conformance_run(CudaConformance.SecondDevice DEVICE 1 SEED=2 LAZY=1 FILTER -Kernels.*)
add_conformance_run(CudaConformance.OldDriver DEVICE 0 SEED=3 DRIVER_VERSION=12000 FILTER -Kernels.*)
# No mapped host memory, no managed memory and no registration; freeing waits for the whole device.
add_conformance_run(CudaConformance.BareDevice DEVICE 0 SEED=5 ATTRIBUTES=19=0,83=0,99=0 STALLS=1
  FILTER -Kernels.*)
add_conformance_run(CudaConformance.NoKernels DEVICE 0 SEED=4 DRIVER_VERSION=12080 ${no_kernels})

# Only with `ctest -C Seeds -R CudaSeed`.
foreach(seed RANGE 1 200)
  math(EXPR lazy "${seed} % 3 / 2")
  math(EXPR device "${seed} % 5 / 4")
  add_conformance_run(CudaSeed.${seed} DEVICE ${device} SEED=${seed} LAZY=${lazy} FILTER -Kernels.*
    CONFIGURATIONS Seeds)
endforeach()

# The example needs a real GPU, so only gpu-check runs it.
if(FERRY_NVCC_COMMAND AND CMAKE_BUILD_TYPE STREQUAL "Release")
  find_library(FERRY_CUDART cudart_static REQUIRED
    HINTS ${FERRY_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
  set(example ${PROJECT_SOURCE_DIR}/examples/cuda_overlap.cu)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/cuda_overlap.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${FERRY_NVCC_COMMAND} $<$<BOOL:${FERRY_WERROR}>:-Werror=all-warnings>
      -I${PROJECT_SOURCE_DIR}/include -MD -MF ${object}.d -c ${example} -o ${object}
    DEPENDS ${example}
    DEPFILE ${object}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  add_executable(example_cuda_overlap ${object})
  set_target_properties(example_cuda_overlap PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(example_cuda_overlap PRIVATE ferry::ferry ${FERRY_CUDART} rt)
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/tools/gpu_check gpu_check)
