# Highway and xxHash, of which only headers are used, and which no small package on PyPI carries.
# Each is taken from the system, else from third_party/, which only the sdist has, else from a
# pinned download.
include_guard(GLOBAL)

set(FERRY_HIGHWAY_URL https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz
  CACHE STRING "Where to download Highway from, if it is not installed")
set(FERRY_HIGHWAY_SHA256 e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c
  CACHE STRING "The hash of the archive at FERRY_HIGHWAY_URL")
set(FERRY_XXHASH_URL https://github.com/Cyan4973/xxHash/archive/v0.8.3.tar.gz
  CACHE STRING "Where to download xxHash from, if it is not installed")
set(FERRY_XXHASH_SHA256 aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80
  CACHE STRING "The hash of the archive at FERRY_XXHASH_URL")
set(FERRY_DOWNLOAD_TIMEOUT 30 CACHE STRING "The seconds after which either download is given up")

# Warns, and keeps the text for python/build_backend.py, because pip hides what a build prints.
function(ferry_warn)
  string(CONCAT text ${ARGV})
  message(WARNING "${text}")
  if(DEFINED ENV{FERRY_BUILD_WARNINGS})
    file(APPEND "$ENV{FERRY_BUILD_WARNINGS}" "WARNING: ${text}\n")
  endif()
endfunction()

# Sets `variable` to the top folder of the archive at `url`, unpacked in the build folder. If it
# cannot be had, this says why and leaves `variable` alone: FetchContent would stop the build.
function(ferry_download variable url sha256)
  set(folder "${PROJECT_BINARY_DIR}/downloads/${sha256}")
  if(NOT EXISTS "${folder}" AND NOT FETCHCONTENT_FULLY_DISCONNECTED)
    message(STATUS "Downloading ${url}")
    set(archive "${folder}.archive")
    file(DOWNLOAD "${url}" "${archive}" STATUS status TIMEOUT ${FERRY_DOWNLOAD_TIMEOUT})
    list(POP_FRONT status failed reason)
    if(NOT failed)
      file(SHA256 "${archive}" actual)
      string(COMPARE NOTEQUAL "${actual}" "${sha256}" failed)
      set(reason "its SHA-256 is ${actual}, not ${sha256}")
    endif()
    if(failed)
      message(NOTICE "Could not download ${url}: ${reason}")
    else()
      # Renamed only once it is whole, so that an interrupted run starts again.
      file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${folder}.partial")
      file(GLOB top "${folder}.partial/*")
      file(RENAME "${top}" "${folder}")
    endif()
    file(REMOVE_RECURSE "${archive}" "${folder}.partial")
  endif()
  if(EXISTS "${folder}")
    set(${variable} "${folder}" PARENT_SCOPE)
  endif()
endfunction()

# ferry_find_headers(NAME HEADER [find_path's options]): sets FERRY_<NAME>_INCLUDE_DIR to the folder
# that holds HEADER, or to a false value. Only the system's is cached, so one that is installed later
# takes over.
function(ferry_find_headers name header)
  string(TOUPPER "FERRY_${name}" prefix)
  find_path(${prefix}_INCLUDE_DIR ${header} ${ARGN})
  set(folder "${${prefix}_INCLUDE_DIR}")
  cmake_path(SET carried NORMALIZE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../third_party/${name}")
  if(NOT folder AND EXISTS "${carried}/${header}")
    set(folder "${carried}")
  elseif(NOT folder)
    ferry_download(folder "${${prefix}_URL}" ${${prefix}_SHA256})
  endif()
  message(STATUS "Headers of ${name}: ${folder}")
  set(${prefix}_INCLUDE_DIR "${folder}" PARENT_SCOPE)
endfunction()

function(ferry_reject_old_highway accepted folder)
  # The version is in one header or the other, depending on the release.
  set(numbers "")
  foreach(header base.h highway.h)
    file(STRINGS "${folder}/hwy/${header}" lines REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
    string(REGEX MATCHALL "[0-9]+" found "${lines}")
    list(APPEND numbers ${found})
  endforeach()
  list(JOIN numbers . version)
  if(version VERSION_LESS 1.0.3)
    set(${accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()

macro(ferry_find_highway)
  ferry_find_headers(highway hwy/highway.h VALIDATOR ferry_reject_old_highway)
endmacro()

macro(ferry_find_xxhash)
  ferry_find_headers(xxhash xxhash.h)
endmacro()
