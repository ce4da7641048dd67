#!/usr/bin/env bash
# Compiles the library and the command for macOS on Apple silicon, with Zig's Clang, libc++ and copy
# of Apple's C headers. Needs the ziglang package, and Debian's packages of the other dependencies.
# Arguments go to CMake.
#
# It does not link, because Zig would first spend as long again on building libc++.
set -euo pipefail
cd "$(dirname "$0")/../.."

build=build/macos
zig=$(python3 -c 'import ziglang; print(ziglang.__path__[0])')/zig
unset CMAKE_CXX_COMPILER_LAUNCHER CXXFLAGS LDFLAGS

cmake -S . -B "$build" -G Ninja --log-level=WARNING \
  -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_CXX_COMPILER="$zig;c++;-target;aarch64-macos.13.3" \
  -DCMAKE_CXX_COMPILER_ID_FLAGS_ALWAYS=-c -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY \
  -DCMAKE_PROJECT_ferry_INCLUDE="$PWD/tests/project/macos.cmake" \
  -DBUILD_SHARED_LIBS=ON -DFERRY_INSTALL=OFF -DFERRY_WERROR=ON "$@"
ninja -C "$build" -t targets all | sed -n 's/\.o: .*/.o/p' |
  xargs -d '\n' cmake --build "$build" --parallel "$(getconf _NPROCESSORS_ONLN)" --target
