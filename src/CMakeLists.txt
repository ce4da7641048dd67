set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_library(ferry)
add_library(ferry::ferry ALIAS ferry)
target_compile_features(ferry PUBLIC cxx_std_20)
target_include_directories(ferry
  PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ferry PRIVATE Threads::Threads)
set_target_properties(ferry PROPERTIES
  POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# Without this, position-independent code may not inline calls between our own functions.
target_compile_options(ferry PRIVATE $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
ferry_enable_warnings(ferry)
if(BUILD_SHARED_LIBS AND NOT APPLE)
  # The standard library's templates would be exported too. The threads outlive any dlclose.
  target_link_options(ferry PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
endif()

# Each layer uses only those before it.
add_subdirectory(base)
add_subdirectory(io)
add_subdirectory(kernels)
add_subdirectory(encodings)
add_subdirectory(formats)
add_subdirectory(remote)
add_subdirectory(memory)
add_subdirectory(backends)
add_subdirectory(runtime)
add_subdirectory(transfer)
add_subdirectory(checkpoint)
add_subdirectory(pager)

# In a unity build each layer and each back end is one translation unit.
set_target_properties(ferry PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources ferry SOURCES)
foreach(source IN LISTS sources)
  cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
  if(name MATCHES "^(backends/[a-z]+|[a-z]+)/")
    string(MAKE_C_IDENTIFIER ${CMAKE_MATCH_1} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endif()
endforeach()
