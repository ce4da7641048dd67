import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import boto3
import botocore.config
import huggingface_hub.constants  # noqa: F401  # It reads the variables once, so before they change.
import pytest

from harness import TOP, cannot_run
from mock_server import MockServer

sys.path.append(str(TOP / "tools"))

import servers

THEIRS = "AWS_", "HF_", "HUGGING", "TRANSFORMERS_", "FERRY_HTTP_"


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test has the user's credentials or cache, and none can reach the Hub or S3 by default."""
    for name in [*os.environ]:
        if name.startswith(THEIRS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    nowhere = f"http://127.0.0.1:{servers.free_ports(1)[0]}"
    hub = {"HF_ENDPOINT": nowhere, "HF_HOME": str(tmp_path / "huggingface")}
    for name, value in (servers.s3_environment(nowhere) | hub).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def server(monkeypatch):
    with MockServer() as started:
        monkeypatch.setenv("HF_ENDPOINT", started.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", started.url)
        yield started


@pytest.fixture
def other_server():
    with MockServer() as started:
        yield started


def need(program):
    if not program.exists():
        cannot_run(f"{program.name} is missing; `./run test` installs it if there is micromamba")


@pytest.fixture(scope="session")
def nginx(tmp_path_factory):
    """An nginx that serves `root` at `http` and `https`. Its `certificate` is self-signed."""
    need(servers.NGINX)
    folder = tmp_path_factory.mktemp("nginx")
    (folder / "root").mkdir()
    (folder / "users").write_text("user:{PLAIN}SECRET/@\n")
    certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2"
    certify += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    openssl = servers.PREFIX / "bin/openssl"
    subprocess.run([openssl, *certify.split()], cwd=folder, env={}, check=True, capture_output=True)
    plain, secure = servers.free_ports(2)
    configuration = f"""server {{
        listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
        ssl_certificate certificate.pem; ssl_certificate_key key.pem;
        root root;
        location /private/ {{ alias root/; auth_basic models; auth_basic_user_file users; }}
        location /no-ranges/ {{ alias root/; max_ranges 0; }}
        location /no-etag/ {{ alias root/; etag off; }}
        location ~ ^/to-http(/.*) {{ return 302 http://127.0.0.1:{plain}$1; }}
        location ~ ^/to-https(/.*) {{ return 302 https://127.0.0.1:{secure}$1; }}
    }}"""
    with servers.nginx(folder, configuration):
        yield SimpleNamespace(
            root=folder / "root",
            http=f"http://127.0.0.1:{plain}",
            https=f"https://127.0.0.1:{secure}",
            certificate=str(folder / "certificate.pem"),
        )


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    need(servers.MINIO)
    folder = tmp_path_factory.mktemp("minio")
    with servers.minio(folder) as endpoint:
        with mock.patch.dict(os.environ, servers.s3_environment(endpoint), clear=True):
            config = botocore.config.Config(servers.S3_REGION, "v4", proxies={})
            session = boto3.Session(servers.S3_KEY, servers.S3_SECRET)
            tokens = session.client("sts", endpoint_url=endpoint, config=config)
            config = config.merge(botocore.config.Config(signature_version="s3v4"))
            client = session.client("s3", endpoint_url=endpoint, config=config)
        client.create_bucket(Bucket="bucket")

        def add(prefix, files):
            for name, contents in files.items():
                if isinstance(contents, Path):
                    client.upload_file(contents, "bucket", prefix + name)
                else:
                    client.put_object(Bucket="bucket", Key=prefix + name, Body=contents)

        yield SimpleNamespace(endpoint=endpoint, client=client, tokens=tokens, add=add)
    shutil.rmtree(folder)


@pytest.fixture
def s3(minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", minio.endpoint)
    return minio
