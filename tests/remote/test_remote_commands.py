"""The commands on URLs, and the real GPT-2 from each kind of location."""

import json
import os
import shutil

import numpy as np
import pytest
import safetensors.numpy

from harness import ferry, ferry_json
from mock_server import COMMIT, Reply
from models import as_safetensors_reads, downloaded
from samples import INDEX, sharded, tensors, write

MIB = 1 << 20


@pytest.fixture(scope="module")
def gpt2(nginx):
    """Puts GPT-2 in nginx's folders "gpt2-whole" and "gpt2-sharded", and returns its tensors."""
    path = downloaded("openai-community/gpt2")
    whole, parts = nginx.root / "gpt2-whole", nginx.root / "gpt2-sharded"
    whole.mkdir()
    parts.mkdir()
    (whole / path.name).symlink_to(path)
    stored = safetensors.numpy.load_file(path)
    shard_of = {name: f"part-{i % 3}.safetensors" for i, name in enumerate(stored)}
    for shard in set(shard_of.values()):
        held = {name: tensor for name, tensor in stored.items() if shard_of[name] == shard}
        safetensors.numpy.save_file(held, parts / shard)
    (parts / INDEX).write_text(json.dumps({"weight_map": shard_of}))
    del stored, held
    yield as_safetensors_reads(path)
    shutil.rmtree(parts)


@pytest.fixture(params=["https", "hf", "s3"])
def locate(request, nginx, monkeypatch):
    """Gives a folder of nginx a location of each kind."""
    monkeypatch.setenv("CURL_CA_BUNDLE", nginx.certificate)

    def https(folder):
        return f"{nginx.https}/{folder}"

    def hf(folder):
        hub = request.getfixturevalue("server")
        hub.add(folder, dict.fromkeys(os.listdir(nginx.root / folder)))  # noqa: PTH208
        hub.intercept = lambda asked, reply: (
            Reply(302, {"Location": f"{nginx.http}/{folder}{asked.name.partition(COMMIT)[2]}"})
            if reply.status == 302
            else reply
        )
        return hub.location("hf", folder)

    def s3(folder):
        files = {path.name: path for path in (nginx.root / folder).iterdir()}
        request.getfixturevalue("s3").add(f"{folder}/", files)
        return f"s3://bucket/{folder}"

    return {"https": https, "hf": hf, "s3": s3}[request.param]


@pytest.mark.parametrize("folder", ["gpt2-whole", "gpt2-sharded"])
def test_gpt2_loads_and_verifies(gpt2, locate, folder):
    report = ferry_json("load", locate(folder), "--device", "cpu", "--verify")
    assert {tensor["name"]: tensor for tensor in report["tensors"]} == gpt2
    assert report["verified"]
    assert report["bytes"] <= report["read"]["fetched_bytes"] < 1.01 * report["bytes"]


@pytest.mark.parametrize("cast", [[], ["--dtype", "bf16"]], ids=["as stored", "cast"])
def test_gpt2s_memory_stays_within_the_stated_bound(gpt2, nginx, monkeypatch, cast):
    monkeypatch.setenv("FERRY_HTTP_CONNECTIONS", "16")
    report = ferry_json("load", f"{nginx.http}/gpt2-sharded", "--device", "cpu", *cast)
    the_program_itself = 48 * MIB
    assert report["peak_memory"] < report["bytes"] + 16 * 5 * MIB + the_program_itself


def test_convert_and_diff_take_each_kind_of_location(nginx, locate, tmp_path):
    folder = nginx.root / tmp_path.name
    folder.mkdir()
    stored = {"w": np.arange(6, dtype="f4")}
    safetensors.numpy.save_file(stored, folder / "model.safetensors")
    (folder / "config.json").write_text('{"dtype": "float32"}')
    (folder / "vocab.txt").write_text("word")
    location = locate(folder.name)
    ferry("diff", location, folder)
    ferry("convert", location, tmp_path / "out", "--dtype", "f16")
    written = safetensors.numpy.load_file(tmp_path / "out/model.safetensors")
    assert (written["w"].dtype, written["w"].tolist()) == (np.float16, stored["w"].tolist())
    assert json.loads((tmp_path / "out/config.json").read_text()) == {"dtype": "float16"}
    assert (tmp_path / "out/vocab.txt").read_text() == "word"


def test_inspect_and_page_take_a_url(nginx):
    write(nginx.root / "commands", sharded())
    url = f"{nginx.http}/commands?token=SECRET"
    assert [tensor["name"] for tensor in ferry_json("inspect", url)["tensors"]] == ["t0", "t1"]
    paged = ferry("page", url, "--device", "cpu", "--device-budget", "1MiB", "--verify", "--json")
    assert json.loads(paged.stdout)["verified"] and "SECRET" not in paged.stdout
    assert "fetched" in ferry("load", url, "--device", "cpu").stdout
    refused = ferry("load", url.replace("commands", "absent"), status=1).stderr
    assert "HTTP 404" in refused and "SECRET" not in refused


def test_many_connections_share_redirects_and_retries(server):
    stored = tensors(count=40)
    server.add("m", sharded(stored))
    failed = set()

    def fail_once(request, reply):
        part = request.name, request.headers["Range"]
        if reply.status != 206 or len(reply.body) == 1 or part in failed:
            return reply
        failed.add(part)
        return request.hang_up(reply.encode()[:-1])

    server.intercept = fail_once
    report = ferry_json("load", "hf://bucket/m", "--device", "cpu")
    assert len(report["tensors"]) == len(stored)
    assert report["read"]["retries"] == len(failed) > 2 * len(stored)
    assert report["read"]["requests"] == len(server.log)


def test_without_libcurl_only_a_url_fails(tmp_path):
    write(tmp_path, sharded())
    lacking = {"FERRY_CURL_LIBRARY": str(tmp_path / "absent.so")}
    assert ferry_json("inspect", tmp_path, environment=lacking)["tensors"]
    for url in ["http://127.0.0.1:9/x", "s3://bucket/x", "hf://owner/name"]:
        assert "apt install libcurl4" in ferry("inspect", url, status=1, environment=lacking).stderr


def test_a_scheme_that_the_command_lacks_is_named_without_its_secrets():
    url = "az://user:SECRET@container/model?sig=SECRET"
    refusal = ferry("inspect", url, status=1).stderr
    assert "az:// is not one of" in refusal
    assert "SECRET" not in refusal + ferry("inspect", "x", url, status=2).stderr
