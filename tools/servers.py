"""nginx and MinIO on the loopback address, for the tests and the benchmarks.

`need_servers` in setup.sh installs them.
"""

import grp
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

PREFIX = Path(__file__).parent.parent / "build/servers"
NGINX = PREFIX / "sbin/nginx"
MINIO = PREFIX / "bin/minio"

# These credentials are made up, and open nothing but these servers.
S3_KEY = "made-up-key"
S3_SECRET = "made/up+secret"
S3_REGION = "eu-test-1"


def s3_environment(endpoint: str) -> dict[str, str]:
    """Leaves a client of S3 no reason to ask any other host, and no profile to read."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": S3_KEY,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_REGION": S3_REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def _answers(url: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def _running(
    command: Sequence[str | Path],
    folder: Path,
    environment: Mapping[str, str],
    is_ready: Callable[[], bool],
) -> Iterator[None]:
    log = folder / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + 60
            while not is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")
                time.sleep(0.02)
            yield
        finally:
            process.kill()


@contextmanager
def nginx(folder: Path, servers: str) -> Iterator[None]:
    """Runs these `server` blocks in one process, with `folder` for its own files."""
    kinds = "client_body", "proxy", "fastcgi", "scgi", "uwsgi"
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    # When root starts nginx, it looks up its default group, which Debian lacks.
    user = f"user root {grp.getgrgid(0).gr_name};" if os.geteuid() == 0 else ""
    (folder / "nginx.conf").write_text(f"""
        {user} daemon off; master_process off; pid nginx.pid;
        events {{ worker_connections 1024; }}
        http {{ access_log off; sendfile on; {temporary} {servers} }}
    """)
    command: list[str | Path] = [NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    # nginx is listening by the time it writes its pid.
    with _running(command, folder, {}, (folder / "nginx.pid").exists):
        yield


@contextmanager
def minio(folder: Path) -> Iterator[str]:
    """Runs MinIO, and yields the URL of its endpoint."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    environment = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": S3_KEY,
        "MINIO_ROOT_PASSWORD": S3_SECRET,
        "MINIO_SITE_REGION": S3_REGION,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",  # Or else MinIO would look for updates on the internet.
    }
    command: list[str | Path] = [MINIO, "server", "--address", address, folder / "data"]
    health = f"http://{address}/minio/health/cluster"
    with _running(command, folder, environment, lambda: _answers(health)):
        yield f"http://{address}"
