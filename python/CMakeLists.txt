find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
ferry_python_package(nanobind_folder nanobind REQUIRED)
find_package(nanobind 3 CONFIG REQUIRED PATHS ${nanobind_folder}/cmake NO_DEFAULT_PATH)
# Distributions' DLPack is older than the 1.3 that has the C interface.
ferry_python_package(tvm_ffi_folder tvm_ffi REQUIRED)

set(bindings
  bindings/allocator.cpp
  bindings/arguments.cpp
  bindings/arrays.cpp
  bindings/block_cache.cpp
  bindings/buffers.cpp
  bindings/checkpoints.cpp
  bindings/conversions.cpp
  bindings/deferred_release.cpp
  bindings/devices.cpp
  bindings/element_types.cpp
  bindings/enums.cpp
  bindings/errors.cpp
  bindings/export_buffer.cpp
  bindings/export_dlpack.cpp
  bindings/exported_memory.cpp
  bindings/foreign.cpp
  bindings/gil.cpp
  bindings/host_transfers.cpp
  bindings/import.cpp
  bindings/mapped_file.cpp
  bindings/memory.cpp
  bindings/module.cpp
  bindings/named_tensors.cpp
  bindings/pager.cpp
  bindings/pytorch.cpp
  bindings/saves.cpp
  bindings/small_copy.cpp
  bindings/sources.cpp
  bindings/streams.cpp
  bindings/transfers.cpp
  bindings/typed_buffer.cpp
  bindings/viewable.cpp
  bindings/views.cpp
  bindings/wait.cpp)

# Builds the bindings as `_core`, in that folder. The rest goes to nanobind_add_module.
function(add_core_module target folder)
  nanobind_add_module(${target} NOMINSIZE NB_SUPPRESS_WARNINGS PROTECT_STACK ${bindings} ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${tvm_ffi_folder}/include)
  target_link_libraries(${target} PRIVATE ferry::ferry Threads::Threads ${CMAKE_DL_LIBS})
  # Another copy of the library in the process must not take the place of this one's functions.
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${folder}
    UNITY_BUILD_BATCH_SIZE 20)
  ferry_enable_warnings(${target})
endfunction()

# The build folder's python/ can go on the PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tensorferry)
add_core_module(ferry_python ${package} NB_STATIC)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  tensorferry/*.py tensorferry/*.pyi tensorferry/py.typed tensorferry/safetensors
  tensorferry/torch)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source} SYMBOLIC)
endforeach()

# For the GPU check, which runs in whichever Python the GPU's machine has. It times no small call,
# so the bindings can go unoptimised, which builds sooner.
if(FERRY_BUILD_TESTS AND CMAKE_BUILD_TYPE STREQUAL "Release")
  add_core_module(ferry_python_abi3 ${CMAKE_CURRENT_BINARY_DIR}/abi3
    BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11)
  target_precompile_headers(ferry_python_abi3 PRIVATE
    ${PROJECT_SOURCE_DIR}/tools/gpu_check/beyond_limited_api.hpp)
  target_compile_options(ferry_python_abi3 PRIVATE -O0)
  set_target_properties(ferry_python_abi3 PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

if(SKBUILD)
  install(TARGETS ferry_python DESTINATION tensorferry)
  install(TARGETS ferry_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
