"""Loads from servers on the loopback address, which share the cores with their client."""

import sys
from functools import partial
from pathlib import Path

import servers

from bench import loaders, loads, remote_loaders, throttled_server
from bench.measure import GIB, MIB, OURS, Outcome, Row

_NO_PROXY = {"no_proxy": "127.0.0.1"}


def _beside_one_connection(path: Path, _turns: int) -> Outcome:
    with throttled_server.serving(path.parent) as url:
        contenders: dict[str, loaders.Loader] = {
            OURS: partial(remote_loaders.ferry, url, _NO_PROXY),
            "curl": partial(remote_loaders.download, "curl", url),
        }
        turns = 2  # Each of curl's turns takes half a minute.
        return loads.compete_cached(contenders, "from a throttled web server", path, turns)


def _from_throttled_s3(path: Path, turns: int) -> Outcome:
    url = "s3://bucket"
    with throttled_server.serving(path.parent) as endpoint:
        settings = servers.s3_environment(endpoint)
        most = settings | {"FERRY_HTTP_CONNECTIONS": "128"}
        contenders: dict[str, loaders.Loader] = {
            OURS: partial(remote_loaders.ferry, url, most),
            "obstore": partial(remote_loaders.obstore_ranges, url, settings, 128),
        }
        for name, clients in ("Run:ai", 8), ("Run:ai with 4 clients", 4):
            contenders[name] = partial(remote_loaders.runai, url, settings, clients)
        return loads.compete_cached(contenders, "from throttled S3", path, turns)


def _from_nginx(path: Path, turns: int) -> Outcome:
    [port] = servers.free_ports(1)
    url = f"http://127.0.0.1:{port}"
    with servers.nginx(path.parent, f"server {{ listen 127.0.0.1:{port}; root .; }}"):
        contenders: dict[str, loaders.Loader] = {
            OURS: partial(remote_loaders.ferry, url, _NO_PROXY),
            "curl": partial(remote_loaders.download, "curl", url),
            "obstore": partial(remote_loaders.download, "obstore", url),
        }
        return loads.compete_cached(contenders, "from nginx", path, turns)


def rows() -> list[Row]:
    if sys.platform != "linux" or not servers.NGINX.exists():
        print("skipped: the loads from servers, which take Linux and micromamba")
        return []
    row = partial(Row, "remote")
    small = partial(loads.load_generated, 512 * MIB, 75)
    large = partial(loads.load_generated, 2 * GIB, 300)
    return [
        row(
            "512 MiB, throttled, beside one connection", 25, partial(small, _beside_one_connection)
        ),
        row("2 GiB from S3, throttled, 128 connections", 1.1, partial(large, _from_throttled_s3)),
        row("2 GiB from nginx, beside a download", 1.5, partial(large, _from_nginx)),
    ]
