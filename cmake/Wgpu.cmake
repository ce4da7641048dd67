# Finds wgpu-native, laid out as by conda-forge, by its own releases or by PyPI's wgpu, under
# CMAKE_PREFIX_PATH or where ./run installs it. The back end needs only FERRY_WGPU_INCLUDE_DIR, and
# with the headers of either release that it supports it runs on both.
# FERRY_WGPU_LIBRARY is the last place in which it looks at run time, and is linked by the tests.
include_guard(GLOBAL)

block()
  set(hints ${CMAKE_PREFIX_PATH} ${PROJECT_SOURCE_DIR}/build/wgpu ENV CONDA_PREFIX)
  find_path(FERRY_WGPU_INCLUDE_DIR wgpu.h HINTS ${hints}
    PATH_SUFFIXES include include/webgpu webgpu wgpu/resources
    DOC "The folder that holds wgpu.h and webgpu.h")
  find_library(FERRY_WGPU_LIBRARY
    NAMES libwgpu_native${CMAKE_SHARED_LIBRARY_SUFFIX}
      libwgpu_native-release${CMAKE_SHARED_LIBRARY_SUFFIX}
    HINTS ${hints} PATH_SUFFIXES lib wgpu/resources
    DOC "wgpu-native's shared library")

  # The headers carry no version. Those before 27.0.4 lack this name.
  if(EXISTS "${FERRY_WGPU_INCLUDE_DIR}/webgpu.h")
    file(STRINGS ${FERRY_WGPU_INCLUDE_DIR}/wgpu.h new_enough REGEX wgpuQueueGetTimestampPeriod)
  endif()
  if(NOT new_enough)
    unset(FERRY_WGPU_INCLUDE_DIR CACHE)  # So that the right ones are found once they are installed.
    unset(FERRY_WGPU_LIBRARY CACHE)
    message(STATUS "No wgpu.h of wgpu-native 27 or 29: set FERRY_WGPU_INCLUDE_DIR to build with WebGPU")
  endif()
endblock()
