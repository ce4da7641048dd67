"""http and https, against nginx wherever it can show the case."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.numpy

from harness import use_python_package
from mock_server import Reply
from samples import INDEX, ONE_FILE, TENSORS, assert_loads, sharded, tensors, write

use_python_package()

import tensorferry as ferry  # noqa: E402


@pytest.fixture
def publish(nginx, tmp_path):
    """Puts files into a new folder of nginx, and returns its path in a URL."""

    def put(files):
        write(nginx.root / tmp_path.name, files)
        return f"/{tmp_path.name}"

    return put


@pytest.mark.parametrize(
    "ending", ["", "/", "/model.safetensors", f"/{INDEX}#part", f"//{INDEX}", "//"]
)
def test_a_folder_or_an_index_opens(nginx, publish, ending):
    assert_loads(ferry.open(nginx.http + publish(sharded()) + ending))


@pytest.mark.parametrize("files", [ONE_FILE, sharded()], ids=["one file", "sharded"])
@pytest.mark.parametrize("ending", ["", "/"])
def test_a_folder_opens_where_what_is_absent_is_denied(server, files, ending):
    server.add("m", files)
    server.intercept = lambda _, reply: Reply(403) if reply.status == 404 else reply
    assert_loads(ferry.open(server.location("http", "m") + ending))
    with pytest.raises(PermissionError, match="HTTP 403"):
        ferry.open(server.location("http", "absent") + ending)


def test_a_folder_is_told_by_its_redirect_however_it_is_reached(server):
    server.add("v2", ONE_FILE)

    def as_nginx(request, reply):
        if "latest" in request.name:
            return Reply(302, {"Location": request.name.replace("latest", "v2")})
        if request.name == "/bucket/v2":
            return Reply(301, {"Location": "/bucket/v2/"})
        return reply

    server.intercept = as_nginx
    assert_loads(ferry.open(server.location("http", "latest")))
    assert "/bucket/v2/" not in [name for name, *_ in server.log]


def test_a_variant_is_found_by_its_usual_name(nginx, publish):
    other = tensors(seed=1)
    url = nginx.http + publish(ONE_FILE | {"model.fp16.safetensors": safetensors.numpy.save(other)})
    assert_loads(ferry.open(url, variant="fp16"), other)
    assert_loads(ferry.open(url))


def test_names_are_text_and_never_part_of_a_url(nginx, publish):
    folder = publish(
        {f"a b/é/{name}": data for name, data in sharded(shard_name="%41?#+ {}").items()}
    )
    for spelling in ["a b/é", "a%20b/%C3%A9"]:
        checkpoint = ferry.open(f"{nginx.http}{folder}/{spelling}/{INDEX}")
        assert checkpoint.files[0].name == "%41?#+ 1"
        assert_loads(checkpoint)


def test_the_parts_of_a_gguf_model_are_found(nginx, server, publish, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "a model.gguf", "llama", split_max_tensors=1)
    writer.add_token_list([f"token {i}" for i in range(20_000)])
    for name, tensor in TENSORS.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    parts = {path.name: path.read_bytes() for path in tmp_path.glob("*.gguf")}
    server.add("m", parts)
    for kind in "hf", "s3":
        assert_loads(ferry.open(server.location(kind, "m")))
    folder = publish(parts)
    assert_loads(ferry.open(f"{nginx.http}{folder}/a%20model-00002-of-00002.gguf"))


@pytest.mark.parametrize("shard", ["../x", "/x", "{}/x", "//{}/x", "%2e%2e/x"])
def test_an_index_cannot_lead_out_of_its_folder(server, other_server, shard):
    index = {"weight_map": {"t0": shard.format(other_server.url)}}
    server.add("m", {INDEX: json.dumps(index).encode()})
    with pytest.raises(ferry.Error, match=r"missing|folder"):
        ferry.open(server.location("http", f"m/{INDEX}"))
    assert not other_server.log
    assert all(name.startswith("/bucket/m/") and "/../" not in name for name, *_ in server.log)


def test_opening_fetches_headers_and_a_slice_only_its_rows(nginx, publish):
    stored = {name: tensor.reshape(1024, -1) for name, tensor in tensors(size=1 << 20).items()}
    checkpoint = ferry.open(nginx.http + publish(sharded(stored)))
    opening = checkpoint.read_stats().fetched_bytes
    assert opening < 3 * 65536
    parts = checkpoint.load("cpu", slices=dict.fromkeys(stored, slice(512, 768)))
    for name, part in parts.items():
        np.testing.assert_array_equal(np.from_dlpack(part), stored[name][512:768])
    assert 2 << 20 <= checkpoint.read_stats().fetched_bytes - opening < (2 << 20) + 10


def test_many_small_tensors_are_one_request(server):
    many = tensors(count=500, size=1000)
    server.add("m", {"f": safetensors.numpy.save(many)})
    checkpoint = ferry.open(server.location("s3", "m/f"))
    assert_loads(checkpoint, many)
    assert checkpoint.read_stats().requests == len(server.log) == 2


def test_casts_columns_and_paging_work_as_from_a_file(nginx, publish):
    wide = tensors(count=1, size=1 << 20)["t0"].reshape(4, -1)
    checkpoint = ferry.open(nginx.http + publish(sharded({"w": wide})))
    [part] = checkpoint.load("cpu", "f16", slices={"w": np.s_[:, 5:900]}).values()
    np.testing.assert_array_equal(np.from_dlpack(part), wide[:, 5:900].astype(np.float16))
    pager = ferry.Pager("cpu", device_budget="8MiB")
    pager.add("group", checkpoint, ["w"])
    with pager.acquire("group") as lease:
        np.testing.assert_array_equal(np.from_dlpack(lease["w"]), wide)


def test_tls_is_verified(nginx, publish, monkeypatch):
    folder = publish(ONE_FILE)
    with pytest.raises(ferry.IoError, match=r"certificate .* cannot be verified.*CURL_CA_BUNDLE"):
        ferry.open(nginx.https + folder)
    monkeypatch.setenv("CURL_CA_BUNDLE", nginx.certificate)
    assert_loads(ferry.open(nginx.https + folder))
    with pytest.raises(ferry.IoError, match="cannot be verified"):
        ferry.open(nginx.https.replace("127.0.0.1", "localhost") + folder)


def test_a_redirect_goes_up_to_https_and_never_down(nginx, publish, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", nginx.certificate)
    file = publish(ONE_FILE) + "/model.safetensors"
    assert_loads(ferry.open(f"{nginx.http}/to-https{file}"))
    with pytest.raises(ferry.IoError, match="not encrypted"):
        ferry.open(f"{nginx.https}/to-http{file}")


@pytest.mark.parametrize(
    ("target", "message"), [("/again", "limit of 10 times"), ("file:///dev/null", "not an http")]
)
def test_redirects_are_bounded_and_stay_on_the_web(server, target, message):
    server.intercept = lambda request, reply: Reply(307, {"Location": target})
    with pytest.raises(ferry.IoError, match=message):
        ferry.open(f"{server.url}/file")


def test_a_password_is_used_and_never_shown(nginx, publish, tmp_path):
    url = f"{nginx.http}/private{publish(sharded())}/{INDEX}?token=SECRET"
    with ferry.trace(tmp_path / "trace.json"):
        checkpoint = ferry.open(url.replace("//", "//user:SECRET%2F%40@"))
        assert_loads(checkpoint)
    assert_loads(pickle.loads(pickle.dumps(checkpoint)))
    with pytest.raises(PermissionError, match="HTTP 401") as refused:
        ferry.open(url.replace("//", "//user:WRONG-SECRET@"))
    shown = refused.value, checkpoint, checkpoint.files, (tmp_path / "trace.json").read_text()
    assert "SECRET" not in repr(shown)


def test_a_password_does_not_follow_a_redirect(server, other_server):
    other_server.add("m", ONE_FILE)
    elsewhere = other_server.location("http", "m/model.safetensors")
    server.intercept = lambda request, reply: Reply(302, {"Location": elsewhere})
    assert_loads(ferry.open(server.url.replace("//", "//user:SECRET@") + "/file"))
    assert [bool(headers["Authorization"]) for *_, headers in server.log] == [True]
    assert not any(headers["Authorization"] for *_, headers in other_server.log)


@pytest.mark.parametrize(
    "url",
    [
        "http://",
        "http:///file",
        "https://user:SECRET@127.0.0.1:port/file?SECRET",
        "https://user:SECRET/?SECRET@127.0.0.1/file",
        "http://127.0.0.1/a\r\nHeader: value",
    ],
)
def test_a_malformed_url_is_refused_without_its_secrets(url):
    with pytest.raises(ferry.InvalidArgumentError, match="not a valid URL") as refused:
        ferry.open(url)
    assert "SECRET" not in str(refused.value) and str(refused.value).isprintable()


def test_a_proxy_is_used(server, other_server, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("http_proxy", other_server.url)
    other_server.files[f"{server.url}/file"] = ONE_FILE["model.safetensors"]
    assert_loads(ferry.open(f"{server.url}/file"))
    assert not server.log


@pytest.mark.parametrize(("status", "cause"), [(407, "wants credentials"), (403, "denies access")])
def test_a_proxys_refusal_is_named_and_not_retried(nginx, server, monkeypatch, status, cause):
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("https_proxy", server.url.replace("//", "//user:SECRET@"))
    server.intercept = lambda request, reply: Reply(status)
    with pytest.raises(ferry.IoError, match=f"the proxy {cause}") as refused:
        ferry.open(f"{nginx.https}/file")
    assert len(server.log) == 1 and "SECRET" not in str(refused.value)


def test_a_redirect_whose_body_is_cut_short_is_retried(server):
    server.add("cut", ONE_FILE)
    redirect = Reply(302, {"Location": "/bucket/cut/model.safetensors"}, b"Found elsewhere")

    def cut_the_first(request, reply):
        if len(server.log) == 1:
            return request.hang_up(redirect.encode()[:-5])
        return redirect if request.name == "/moved" else reply

    server.intercept = cut_the_first
    assert_loads(ferry.open(f"{server.url}/moved"))


def test_what_is_missing_empty_or_without_ranges_is_named(nginx, publish):
    files = sharded() | {"empty": b""}
    del files["model-00002-of-00002.safetensors"]
    folder = publish(files)
    with pytest.raises(FileNotFoundError, match=r"/absent: HTTP 404"):
        ferry.open(f"{nginx.http}{folder}/absent")
    with pytest.raises(FileNotFoundError, match="00002-of-00002"):
        ferry.open(nginx.http + folder)
    with pytest.raises(ferry.BadFormatError, match="empty"):
        ferry.open(f"{nginx.http}{folder}/empty")
    with pytest.raises(ferry.IoError, match="HTTP 200: the server ignores requests for a range"):
        ferry.open(f"{nginx.http}/no-ranges{folder}/model-00001-of-00002.safetensors")


@pytest.mark.parametrize("way", ["", "/no-etag"])
def test_a_file_that_is_replaced_fails_the_load(nginx, publish, way):
    file = publish(ONE_FILE) + "/model.safetensors"
    checkpoint = ferry.open(nginx.http + way + file)
    assert_loads(checkpoint)
    path = nginx.root / file[1:]
    path.write_bytes(safetensors.numpy.save(tensors(seed=1)))
    os.utime(path, (0, path.stat().st_mtime + 2))
    with pytest.raises(ferry.IoError, match="changed on the server"):
        checkpoint.load("cpu")


def test_a_url_survives_a_path_and_a_pickle(nginx, publish):
    url = nginx.http + publish(sharded())
    for given in [Path(url), url.encode(), url.replace("http", "HTTP", 1)]:
        checkpoint = ferry.open(given)
        assert (checkpoint.path, checkpoint.location) == (None, f"{url}/{INDEX}")
    assert_loads(pickle.loads(pickle.dumps(checkpoint)))
    assert_loads(ferry.open(checkpoint.files[0]), {"t0": TENSORS["t0"]})


def test_a_url_is_not_saved_to(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for save in ferry.save, ferry.save_async:
        for scheme in "s3", "gs":
            with pytest.raises(ferry.UnsupportedError, match="URL cannot be written"):
                save(f"{scheme}://bucket/model/", TENSORS)
    assert not [*tmp_path.iterdir()]


def test_a_forked_child_has_connections_of_its_own(nginx, publish, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", nginx.certificate)
    program = """if True:
        import os, sys
        import tensorferry as ferry
        checkpoint = ferry.open(sys.argv[1])
        def load():
            return [bytes(memoryview(array)) for array in checkpoint.load("cpu").values()]
        expected = load()
        child = os.fork()
        assert all(load() == expected for _ in range(20))
        assert checkpoint.read_stats().retries == 0
        if child:
            assert os.wait()[1] == 0 and load() == expected
    """
    subprocess.run([sys.executable, "-c", program, nginx.https + publish(sharded())], check=True)


def test_a_process_may_exit_in_the_middle_of_a_load(nginx, publish, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", nginx.certificate)
    program = """if True:
        import sys, threading
        import tensorferry as ferry
        checkpoint = ferry.open(sys.argv[1])
        streams = [ferry.Stream("cpu") for _ in range(4)]
        loads = [checkpoint.load(stream=stream) for stream in streams * 20]
        threading.Event().wait(0.1)
    """
    url = nginx.https + publish(sharded(tensors(count=20)))
    for _ in range(3):
        subprocess.run([sys.executable, "-c", program, url], check=True, timeout=60)


def test_connections_are_kept_alive_and_closed_with_the_checkpoint(server):
    server.add("m", ONE_FILE)
    sockets = set()
    server.intercept = lambda request, reply: sockets.add(request.connection) or reply
    checkpoint = ferry.open(server.location("http", "m"))
    assert_loads(checkpoint)
    [socket] = sockets
    with socket.dup() as same:
        del checkpoint
        same.settimeout(30)
        assert same.recv(1) == b""
