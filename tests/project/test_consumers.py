"""The ways in which a user's build can take the library, other than the manual's."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from harness import TOP, cannot_run

PROGRAM = """
#include <iostream>
#include <ferry/ferry.hpp>
int main() {
  const ferry::Stream stream(ferry::Device::cpu());
  std::cout << ferry::Array::full({2}, 21, stream).to_vector<int>()[1];
  try { (void)ferry::parse_size("?"); } catch (const ferry::Error& e) { std::cout << e.code(); }
}
"""
PRINTED = "21InvalidArgument"


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def build_with_pkg_config(prefix, folder, *flags):
    [package] = prefix.glob("lib*/**/pkgconfig/ferry.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(package.parent)}
    options = shlex.split(run("pkg-config", "--cflags", "--libs", *flags, "ferry", env=environment))
    (folder / "main.cpp").write_text(PROGRAM)
    rpath = f"-Wl,-rpath,{package.parent.parent}"
    run(os.environ.get("CXX", "c++"), "-std=c++20", "main.cpp", *options, rpath, cwd=folder)
    return run(folder / "a.out")


def test_pkg_config_finds_the_static_library(installed, tmp_path):
    assert build_with_pkg_config(installed, tmp_path, "--static") == PRINTED


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A project that has built ferry with Clang, as a shared library, in paths with spaces."""
    name = "clang++" if sys.platform == "darwin" else "clang++-19"
    compiler = shutil.which(name) or cannot_run(f"no {name}")
    folder = tmp_path_factory.mktemp("shared library")
    (folder / "ferry checkout").symlink_to(TOP)
    (folder / "main.cpp").write_text(PROGRAM)
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(app CXX)\n"
        'add_subdirectory("ferry checkout" ferry)\n'
        "add_executable(app main.cpp)\n"
        'file(GLOB names "ferry checkout/tests/project/*.cpp")\n'
        "add_executable(names ${names})\n"
        "target_link_libraries(app ferry::ferry)\ntarget_link_libraries(names ferry::ferry)\n"
    )
    on = [f"-D{name}=ON" for name in ["BUILD_SHARED_LIBS", "FERRY_INSTALL"]]
    # Without the optional parts, which is quicker, and shows that they are optional.
    off = [f"-D{name}=OFF" for name in ["FERRY_USE_HIGHWAY", "FERRY_USE_NVCC"]]
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_CXX_COMPILER={compiler}", *on, *off, cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    run("cmake", "--install", "build", "--prefix", "installed", cwd=folder)
    return folder


def test_add_subdirectory_gives_every_public_name_from_a_shared_library(shared):
    assert run(shared / "build/app") == PRINTED
    run(shared / "build/names", cwd=shared)


def test_another_compiler_uses_the_installed_shared_library(shared, tmp_path):
    assert build_with_pkg_config(shared / "installed", tmp_path) == PRINTED


@pytest.mark.skipif(sys.platform != "linux", reason="skipped: it reads ELF symbols")
def test_only_the_public_interface_is_exported(shared):
    symbols = run("nm", "-DCj", "--defined-only", shared / "build/ferry/src/libferry.so")
    headers = "".join(path.read_text() for path in (TOP / "include").rglob("*.hpp"))
    hidden = re.findall(r"\w+(?=;)", (TOP / "include/ferry/detail/fwd.hpp").read_text())
    assert symbols.count("\n") > 200
    for symbol in symbols.splitlines():
        name = re.sub(r"^(typeinfo( name)?|vtable) for |\[abi:\w+\]|[(<].*|operator.*", "", symbol)
        words = re.findall(r"\w+", name.split()[-1])  # A template's starts with its result.
        assert words[0] == "ferry", symbol
        assert all(word in headers and word not in hidden for word in words), symbol
