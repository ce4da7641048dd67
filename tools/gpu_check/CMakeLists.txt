# The target gpu_check packs gpu-check.pyz.
if(NOT TARGET ferry_python_abi3)
  return()
endif()

set(contents "")
set(inputs pack.py)

# carry(FOLDER FILE...): puts the files into that folder of the bundle.
function(carry folder)
  foreach(path IN LISTS ARGN)
    cmake_path(GET path FILENAME name)
    list(APPEND contents --file ${folder}${name} ${path})
  endforeach()
  list(APPEND inputs ${ARGN})
  return(PROPAGATE contents inputs)
endfunction()

function(carry_target name target)
  list(APPEND contents --binary ${name} $<TARGET_FILE:${target}>)
  list(APPEND inputs ${target})
  return(PROPAGATE contents inputs)
endfunction()

function(carry_modules folder source)
  file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${source}/*.py)
  carry(${folder} ${modules})
  return(PROPAGATE contents inputs)
endfunction()

carry_modules(gpu_check/ tools/gpu_check)
carry_modules(bench/ bench)
carry_modules(tensorferry/ python/tensorferry)
carry_modules(tensorferry/safetensors/ python/tensorferry/safetensors)
carry_modules(tensorferry/torch/ python/tensorferry/torch)
carry_target(tensorferry/_core.abi3.so ferry_python_abi3)
carry("" ${PROJECT_SOURCE_DIR}/tests/python/test_on_gpu.py)
carry_target(bin/cuda_conformance cuda_real_conformance)

if(TARGET example_cuda_overlap)
  carry_target(bin/cuda_overlap example_cuda_overlap)
  file(STRINGS ${FERRY_CUDA_INCLUDE_DIR}/cuda.h definition REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" version "${definition}")
  file(CONFIGURE OUTPUT toolkit_version CONTENT ${version})
  carry(gpu_check/ ${CMAKE_CURRENT_BINARY_DIR}/toolkit_version)
endif()

if(FERRY_WGPU_INCLUDE_DIR AND FERRY_WGPU_LIBRARY)
  add_library(gpu_check_webgpu MODULE ${PROJECT_SOURCE_DIR}/bench/native/webgpu_side.cpp)
  target_include_directories(gpu_check_webgpu SYSTEM PRIVATE ${FERRY_WGPU_INCLUDE_DIR})
  target_link_libraries(gpu_check_webgpu PRIVATE ferry::ferry ${FERRY_WGPU_LIBRARY})
  carry_target(bench/bench_webgpu.so gpu_check_webgpu)
  carry_target(bin/webgpu_tests webgpu_tests)
  carry(lib/ ${FERRY_WGPU_LIBRARY})

  # Containers for CUDA lack Vulkan's loader, and the other two, which NVIDIA's Vulkan driver opens.
  foreach(name libvulkan.so.1 libEGL.so.1 libXext.so.6)
    find_library(FERRY_SPARE_${name} ${name})
    if(FERRY_SPARE_${name})
      list(APPEND contents --spare ${FERRY_SPARE_${name}})
    endif()
  endforeach()
endif()

# One module serves every Python, through the build of nanobind's own code that is made for each.
set(wheels ${CMAKE_CURRENT_BINARY_DIR}/wheels)
set(downloads "")
foreach(python 3.11 3.12 3.13 3.14 3.15)
  list(APPEND downloads
    COMMAND ${Python_EXECUTABLE} -m pip download --quiet --disable-pip-version-check
      --only-binary :all: --python-version ${python} --dest ${wheels}
      -r ${CMAKE_CURRENT_SOURCE_DIR}/requirements.txt)
endforeach()
add_custom_command(OUTPUT ${wheels}/complete
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${wheels}
  ${downloads}
  COMMAND ${CMAKE_COMMAND} -E touch ${wheels}/complete
  DEPENDS requirements.txt
  COMMENT "Downloading the wheels of gpu-check.pyz"
  VERBATIM)

set(bundle ${PROJECT_BINARY_DIR}/gpu-check.pyz)
add_custom_command(OUTPUT ${bundle}
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/pack.py ${bundle}
    --strip ${CMAKE_STRIP} --wheels ${wheels} ${contents}
  DEPENDS ${inputs} ${wheels}/complete
  COMMENT "Packing gpu-check.pyz"
  VERBATIM)
add_custom_target(gpu_check ALL DEPENDS ${bundle})
