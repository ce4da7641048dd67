# Sets FERRY_HAS_HIGHWAY if the SIMD kernels can be built, and FERRY_SIMD_WARNING if they are wanted
# but cannot. They use only Highway's headers, so the library needs nothing of it at link time or at
# run time.
include_guard(GLOBAL)
include(CheckCXXSourceCompiles)
include(${CMAKE_CURRENT_LIST_DIR}/HeaderLibraries.cmake)

option(FERRY_USE_HIGHWAY "Build the SIMD kernels, which need Highway's headers" ON)

check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(__AARCH64EL__)
  #error
  #endif
  int main() {}" FERRY_PROCESSOR_HAS_SIMD_KERNELS)

set(FERRY_HAS_HIGHWAY OFF)
set(FERRY_SIMD_WARNING "")
if(FERRY_USE_HIGHWAY AND FERRY_PROCESSOR_HAS_SIMD_KERNELS)
  ferry_find_highway()
  if(FERRY_HIGHWAY_INCLUDE_DIR)
    set(FERRY_HAS_HIGHWAY ON)
  else()
    string(CONCAT FERRY_SIMD_WARNING
      "TensorFerry is built without Highway, so the CPU copies and casts with slower, portable "
      "kernels. Install Highway 1.0.3 or later (apt install libhwy-dev, or brew install highway) "
      "and build again")
    if(SKBUILD)
      string(APPEND FERRY_SIMD_WARNING ", giving pip --force-reinstall --no-deps --no-cache-dir")
    endif()
    ferry_warn("${FERRY_SIMD_WARNING}")
  endif()
endif()
