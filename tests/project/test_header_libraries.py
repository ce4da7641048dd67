"""Where a build gets Highway from. These only configure, so their Highway is only its version."""

import shutil
import socket
import subprocess

import pytest

from harness import TOP

WARNING = "TensorFerry is built without Highway"
OFFLINE = {"FETCHCONTENT_FULLY_DISCONNECTED": "ON"}


def write_highway(folder, version="1.4.0", header="base.h"):
    (folder / "hwy").mkdir(parents=True)
    for name in ["base.h", "highway.h"]:
        (folder / "hwy" / name).touch()
    parts = zip(["MAJOR", "MINOR", "PATCH"], version.split("."), strict=True)
    (folder / "hwy" / header).write_text("".join(f"#define HWY_{a} {b}\n" for a, b in parts))
    return folder


class Machine:
    """A project with a copy of ferry as a subdirectory, on a system with no headers installed."""

    def __init__(self, folder):
        self.folder = folder
        self.system = folder / "root/usr/include"
        self.carried = folder / "ferry/third_party/highway"
        for name in ["cmake", "include", "src"]:
            shutil.copytree(TOP / name, folder / "ferry" / name)
        for name in ["CMakeLists.txt", "LICENSE"]:
            shutil.copy(TOP / name, folder / "ferry")
        (folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.25)\nproject(app CXX)\nadd_subdirectory(ferry)\n"
        )

    def configure(self, variables, source="."):
        """Configures the project, and returns CMake's warnings on one line."""
        variables = variables | {
            "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
            "CMAKE_FIND_ROOT_PATH": self.folder / "root",
            "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
        }
        command = ["cmake", "-GNinja", "--no-warn-unused-cli", "-S", source, "-B", "build"]
        command += [f"-D{name}={value}" for name, value in variables.items()]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return " ".join(done.stderr.split())

    def compiles_with(self, text):
        return str(text) in (self.folder / "build/compile_commands.json").read_text()

    def has_simd(self):
        return self.compiles_with("FERRY_HAS_HIGHWAY")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve() / "a project")


@pytest.fixture
def release(serve, tmp_path):
    return serve("highway", write_highway(tmp_path / "highway-1.4.0"))


def test_a_download_is_kept_until_the_sdists_copy_and_then_the_systems_take_over(machine, release):
    assert machine.configure(release) == ""
    [download] = machine.folder.glob("build/ferry/downloads/*")
    assert (download / "hwy/highway.h").exists()
    assert machine.configure(OFFLINE) == ""
    assert machine.has_simd() and machine.compiles_with(download)

    write_highway(machine.carried)
    assert machine.configure({}) == ""
    assert machine.compiles_with(machine.carried) and not machine.compiles_with(download)

    write_highway(machine.system, "1.0.3", "highway.h")
    assert machine.configure({}) == ""
    assert machine.compiles_with(machine.system) and not machine.compiles_with(machine.carried)


def test_a_highway_that_is_too_old_is_passed_over(machine):
    write_highway(machine.system, "1.0.2", "highway.h")
    write_highway(machine.carried)
    assert machine.configure(OFFLINE) == ""
    assert machine.compiles_with(machine.carried)


@pytest.mark.parametrize(
    ("variable", "reason"),
    [("FERRY_HIGHWAY_SHA256", "its SHA-256 is"), ("FERRY_HIGHWAY_URL", "HTTP response code")],
)
def test_a_bad_download_is_a_warning_and_is_tried_again(machine, release, variable, reason):
    warned = machine.configure(release | {variable: release[variable] + "0"})
    assert reason in warned and WARNING in warned and "libhwy-dev" in warned
    assert list(machine.folder.glob("build/ferry/downloads/*")) == []
    assert machine.compiles_with(WARNING) and not machine.has_simd()

    assert machine.configure(release) == ""
    assert machine.has_simd() and not machine.compiles_with(WARNING)


def test_a_server_that_never_answers_is_given_up(machine, release):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        warned = machine.configure(
            release | {"FERRY_HIGHWAY_URL": url, "FERRY_DOWNLOAD_TIMEOUT": 1}
        )
    assert "Timeout" in warned and WARNING in warned


@pytest.mark.parametrize("variable", ["FERRY_USE_HIGHWAY", "FERRY_PROCESSOR_HAS_SIMD_KERNELS"])
def test_nothing_is_downloaded_or_warned_of_where_simd_is_not_wanted(machine, release, variable):
    assert machine.configure(release | {variable: "OFF"}) == ""
    assert not (machine.folder / "build/ferry/downloads").exists()
    assert not machine.has_simd() and not machine.compiles_with(WARNING)


def test_the_sdist_takes_only_highways_own_files_and_names_what_it_lacks(machine, tmp_path):
    machine.system.mkdir(parents=True)
    (machine.system / "hwy").symlink_to(write_highway(tmp_path / "cellar") / "hwy")
    (machine.system / "unrelated.h").touch()
    gathered = tmp_path / "gathered"
    warned = machine.configure(OFFLINE | {"FERRY_THIRD_PARTY": gathered}, "ferry/cmake/sdist")
    assert "lacks the headers of xxhash" in warned
    files = {str(path.relative_to(gathered)) for path in gathered.rglob("*") if path.is_file()}
    assert files == {"highway/LICENSE", "highway/hwy/base.h", "highway/hwy/highway.h"}
