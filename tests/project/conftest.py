import hashlib
import http.server
import shutil
import subprocess
import threading
from functools import partial
from pathlib import Path

import pytest

from harness import BUILD


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The prefix of an installation, with the conformance suite."""
    folder = tmp_path_factory.mktemp("prefix")
    install = ["cmake", "--install", BUILD, "--prefix", folder / "built"]
    subprocess.run(install, check=True)
    subprocess.run([*install, "--component", "conformance"], check=True)
    # Nothing may depend on where it was put, or on a path's having no space.
    return (folder / "built").rename(folder / "moved here")


@pytest.fixture
def serve(tmp_path_factory, monkeypatch):
    """`serve(name, folder)` offers a folder on loopback, packed as a release of that library is.

    It returns the CMake variables with which a build downloads that instead of the pinned release.
    """
    site = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("no_proxy", "127.0.0.1", prepend=",")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=site)

    def offer(name, folder):
        archive = Path(shutil.make_archive(site / name, "gztar", folder.parent, folder.name))
        return {
            f"FERRY_{name.upper()}_URL": f"http://127.0.0.1:{server.server_port}/{archive.name}",
            f"FERRY_{name.upper()}_SHA256": hashlib.sha256(archive.read_bytes()).hexdigest(),
        }

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield offer
        server.shutdown()
