include(FetchContent)
include(${CMAKE_CURRENT_LIST_DIR}/HeaderLibraries.cmake)

# Makes a package's targets available: the installed one if there is one, else a pinned release.
macro(ferry_require package version repository tag)
  find_package(${package} ${version} QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed: fetching ${tag}")
    FetchContent_Declare(${package} SYSTEM
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag})
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

include(${CMAKE_CURRENT_LIST_DIR}/Highway.cmake)
find_package(Threads REQUIRED)
if(NOT TARGET nlohmann_json::nlohmann_json)
  ferry_require(nlohmann_json 3.11 nlohmann/json v3.11.3)
endif()

if(FERRY_BUILD_CLI)
  set(FMT_INSTALL OFF)
  ferry_require(fmt 9 fmtlib/fmt 9.1.0)

  ferry_find_xxhash()
  if(NOT FERRY_XXHASH_INCLUDE_DIR)
    ferry_warn("The ferry command is built without xxHash, so --verify compares every byte but "
      "prints no checksums. Install it (apt install libxxhash-dev, or brew install xxhash) and build "
      "again")
  endif()
endif()

if(FERRY_BUILD_TESTS)
  set(INSTALL_GTEST OFF)
  ferry_require(GTest 1.12 google/googletest v1.14.0)
  if(NOT GTest_VERSION)
    set(GTest_VERSION 1.14.0)
  endif()
endif()
