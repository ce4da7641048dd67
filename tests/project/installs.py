"""Each way of installing the Python package, on a machine that has only a compiler and pip.

Each compiles the library, so `./run test` leaves these out, and `.ci/run wheel` runs two.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from harness import TOP
from models import as_safetensors_reads, downloaded

# Hides what the system has installed, so that any header must come in another way.
BARE = {"CMAKE_FIND_USE_CMAKE_SYSTEM_PATH": "OFF", "CMAKE_IGNORE_PREFIX_PATH": "/usr"}
OFFLINE = {"FETCHCONTENT_FULLY_DISCONNECTED": "ON"}
QUICK = {"CMAKE_CXX_FLAGS_RELEASE": "-O0", "FERRY_USE_NVCC": "OFF"}

WARNING = r"built without Highway.*libhwy-dev.*--force-reinstall"
RUNTIMES = r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so\.\d+|ld-linux.*"
LOAD = """
import sys, tensorferry
arrays = tensorferry.open(sys.argv[1]).load(device="cpu")
print(len(arrays), sum(len(array.as_bytes()) for array in arrays.values()))
"""
LOAD_FILE = """
import site, sys
site.addsitedir(sys.argv[2])  # For PyTorch, which is too large to install each time.
import safetensors.torch, tensorferry.torch
ours, theirs = tensorferry.torch.load_file(sys.argv[1]), safetensors.torch.load_file(sys.argv[1])
assert ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)
print(tensorferry.simd_level())
"""


class User:
    """A new environment outside the checkout. Its path has a space, as has that of each build."""

    def __init__(self, folder):
        self.folder = folder / "a user"
        (self.folder / "tmp").mkdir(parents=True)
        self.run(sys.executable, "-m", "venv", "venv")

    def run(self, *command, cmake=None, **variables):
        defines = ";".join(f"{name}={value}" for name, value in (BARE | (cmake or {})).items())
        ours = {"SKBUILD_CMAKE_DEFINE": defines, "TMPDIR": str(self.folder / "tmp")}
        environment = os.environ | {"PYTHONPATH": ""} | ours | variables
        result = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def install(self, package, cmake=None):
        return self.run("venv/bin/pip", "install", "--no-cache-dir", package, cmake=cmake).stderr

    def install_from(self, source, cmake, **variables):
        """Installs a git URL, or a wheel from `python -m build`. Returns what the build warned."""
        if source == "git":
            return self.install(f"git+{TOP.as_uri()}", cmake)
        build = [sys.executable, "-m", "build", "--outdir", "dist", TOP]
        warned = self.run(*build, cmake=cmake, **variables).stderr
        self.install(*self.folder.glob("dist/*.whl"))
        return warned

    def load_gpt2(self, checksums=True):
        """Loads GPT-2 in each way, and returns the SIMD level of the kernels that did so."""
        model = downloaded("openai-community/gpt2")
        expected = as_safetensors_reads(model)
        if not checksums:
            for tensor in expected.values():
                del tensor["xxh3"]
        report = json.loads(self.run("venv/bin/ferry", "load", model, "--verify", "--json").stdout)
        assert report["verified"]
        assert {tensor["name"]: tensor for tensor in report["tensors"]} == expected

        size = sum(tensor["nbytes"] for tensor in expected.values())
        assert self.run("venv/bin/python", "-c", LOAD, model).stdout == f"{len(expected)} {size}\n"
        packages = sysconfig.get_path("platlib")
        level = self.run("venv/bin/python", "-c", LOAD_FILE, model, packages).stdout.strip()
        assert f" {level} on " in self.run("venv/bin/ferry", "devices").stdout
        return level

    def warnings(self, **variables):
        """What a command and a Python program each print to standard error."""
        program = ["venv/bin/python", "-c", "import tensorferry as ferry; ferry.Stream('cpu')"]
        commands = [["venv/bin/ferry", "demo", "--device", "cpu"], program]
        return [self.run(*command, **variables).stderr for command in commands]

    def check_simd_install(self, warned):
        assert "TensorFerry" not in warned
        assert self.warnings() == ["", ""]
        assert self.load_gpt2() in {"AVX2", "AVX-512", "NEON"}


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    """Builds an sdist as a plain `python -m build` does where Highway and xxHash are installed."""
    folder = tmp_path_factory.mktemp("dist")
    status = ["git", "-C", TOP, "status", "--porcelain"]
    before = subprocess.check_output(status)
    subprocess.run([sys.executable, "-m", "build", "--sdist", "--outdir", folder, TOP], check=True)
    assert subprocess.check_output(status) == before
    assert not (TOP / "third_party").exists()
    [archive] = folder.iterdir()
    return archive


@pytest.fixture
def downloads(sdist, serve, tmp_path):
    shutil.unpack_archive(sdist, tmp_path / "unpacked")
    [carried] = tmp_path.glob("unpacked/*/third_party")
    return serve("highway", carried / "highway") | serve("xxhash", carried / "xxhash")


def test_the_sdist_gives_simd_kernels_with_no_download(user, sdist):
    user.check_simd_install(user.install(sdist, OFFLINE | {"FERRY_USE_NVCC": "OFF"}))

    [installed] = user.folder.glob("venv/lib/*/site-packages/tensorferry")
    assert {"_core.pyi", "py.typed", "torch"} <= {path.name for path in installed.iterdir()}
    licences = installed.parent.glob("tensorferry-*.dist-info/licenses/*")
    assert {path.name for path in licences} == {"LICENSE", "THIRD_PARTY_LICENSES"}
    for binary in ["venv/bin/ferry", *installed.glob("*.so")]:
        needed = re.findall(r"NEEDED.*\[(.*)\]", user.run("readelf", "--dynamic", binary).stdout)
        assert needed
        assert [name for name in needed if not re.fullmatch(RUNTIMES, name)] == []


def test_a_git_url_downloads_highway(user, downloads):
    user.check_simd_install(user.install_from("git", QUICK | downloads))


def test_a_wheel_downloads_highway_and_with_nvcc_is_fit_to_publish(user, downloads):
    cmake = QUICK | downloads | {"FERRY_USE_NVCC": "ON"}
    user.check_simd_install(user.install_from("wheel", cmake, FERRY_FETCH_NVCC="1"))
    user.run("venv/bin/python", TOP / "tests/project/check_wheel.py")


@pytest.mark.parametrize("source", ["git", "wheel"])
def test_without_highway_it_works_and_warns(user, source):
    warned = user.install_from(source, QUICK | OFFLINE)
    assert re.search(WARNING, warned)
    assert "without xxHash" in warned
    assert [len(re.findall(WARNING, text)) for text in user.warnings()] == [1, 1]
    assert user.warnings(FERRY_SIMD="Portable") == ["", ""]
    assert user.load_gpt2(checksums=False) == "portable"
