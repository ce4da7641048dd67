"""hf://, against a server that answers as the Hub does. Hugging Face's client fills the cache."""

import os
import pickle
from pathlib import Path

import huggingface_hub
import pytest
import safetensors.numpy

from harness import use_python_package
from mock_server import COMMIT, Reply
from samples import INDEX, ONE_FILE, assert_loads, sharded, tensors

use_python_package()

import tensorferry as ferry  # noqa: E402


def download(server, names):
    """Has Hugging Face's client cache these files of "bucket/m"."""

    def serve_whole(request, _):
        contents = server.files["/bucket/m/" + request.name.split("/", 5)[5]]
        reply = Reply(200, {"ETag": f'"{hash(contents)}"', "X-Repo-Commit": COMMIT}, contents)
        request.wfile.write(reply.encode()[: -len(contents) if request.command == "HEAD" else None])

    usual, server.reply_to, server.intercept = server.intercept, lambda _: None, serve_whole
    cache = Path(os.environ["HF_HOME"], "hub")
    for name in names:
        huggingface_hub.hf_hub_download(
            "bucket/m", name, endpoint=server.url, cache_dir=cache, token=False
        )
    server.intercept = usual
    del server.reply_to
    server.log.clear()


def test_every_file_is_of_one_commit_and_so_is_a_pickled_copy(server):
    server.add("m", sharded())

    def move_main(request, reply):
        is_later = len(server.log) > 1 and request.name.endswith("/main")
        return Reply(200, body=b'{"sha": "%b"}' % (b"d1" * 20)) if is_later else reply

    server.intercept = move_main
    checkpoint = ferry.open("hf://bucket/m")
    assert_loads(checkpoint)
    assert checkpoint.location == f"hf://bucket/m@{COMMIT}/{INDEX}"
    assert_loads(pickle.loads(pickle.dumps(checkpoint)))
    asked = [name.rpartition("/")[2] for name, *_ in server.log if name.startswith("/api")]
    assert asked == ["main", COMMIT]


@pytest.mark.parametrize(
    ("ending", "revision", "asked"),
    [
        ("@v1.0/part", None, "v1.0"),
        ("/part/", "a/b", "a%2Fb"),
        ("@a%2Fb/part/model.safetensors", "a/b", "a%2Fb"),
        ("@refs/pr/7/part", None, "refs%2Fpr%2F7"),
    ],
)
def test_revisions_and_subfolders(server, ending, revision, asked):
    server.add("m/part", ONE_FILE)
    paths = []
    server.intercept = lambda request, reply: paths.append(request.path) or reply
    assert_loads(ferry.open(f"hf://bucket/m{ending}", revision=revision))
    assert paths[0] == f"/api/models/bucket/m/revision/{asked}"


@pytest.mark.parametrize("text", ["gpt2", "a/", "a/b@", "../b", "a/b/../c", "a/b@..%2Fc", "a/b?c"])
def test_a_malformed_location_is_refused(text):
    with pytest.raises(ferry.InvalidArgumentError, match="expected hf://OWNER/NAME"):
        ferry.open(f"hf://{text}")


def test_two_revisions_are_refused():
    with pytest.raises(ferry.InvalidArgumentError, match='"one", but the options name "two"'):
        ferry.open("hf://a/b@one", revision="two")


@pytest.mark.parametrize("stored", [False, True])
def test_the_token_goes_to_the_hub_alone(server, other_server, monkeypatch, tmp_path, stored):
    (tmp_path / "huggingface").mkdir()
    (tmp_path / "huggingface/token").write_text("SECRET-stored\n")
    if not stored:
        monkeypatch.setenv("HF_TOKEN", "SECRET-set")
    for each in server, other_server:
        each.add("m", ONE_FILE)
    server.intercept = lambda request, reply: (
        reply.but(Location=other_server.url + reply.headers["Location"])
        if reply.status == 302
        else reply
    )
    with ferry.trace(tmp_path / "trace.json"):
        assert_loads(ferry.open("hf://bucket/m"))
    expected = f"Bearer SECRET-{'stored' if stored else 'set'}"
    assert [headers["Authorization"] for *_, headers in server.log] == [expected] * 2
    assert [headers["Authorization"] for *_, headers in other_server.log] == [None] * 2
    assert "SECRET" not in (tmp_path / "trace.json").read_text()


def test_a_signed_url_that_expires_is_resolved_again(server):
    server.add("m", ONE_FILE)
    checkpoint = ferry.open("hf://bucket/m")

    def expire(request, reply):
        if reply.status == 302:
            return reply.but(Location=reply.headers["Location"] + "&new")
        return reply if request.query.endswith("&new") else Reply(403)

    server.intercept = expire
    for _ in range(2):
        assert_loads(checkpoint)
    assert checkpoint.read_stats().retries == 1
    server.intercept = lambda request, reply: reply if reply.status == 302 else Reply(403)
    with pytest.raises(PermissionError, match="HTTP 403") as refused:
        checkpoint.load("cpu")
    assert "SECRET" not in str(refused.value)


@pytest.mark.parametrize(
    ("status", "code", "token", "message"),
    [
        (401, "GatedRepo", "", "gated; accept its terms .* set HF_TOKEN"),
        (403, "GatedRepo", "SECRET", "gated; .* an account that may read it"),
        (401, None, "", "no such model, or it is private"),
        (404, "RepoNotFound", "SECRET", "no such model, or it is private"),
        (401, None, "SECRET", "does not accept the token"),
        (404, "RevisionNotFound", "", "no such revision"),
        (404, "EntryNotFound", "", "no such file"),
    ],
)
@pytest.mark.parametrize("refused_at", ["/api/", "/resolve/"])
def test_a_refusal_says_what_to_do(server, monkeypatch, refused_at, status, code, token, message):
    server.add("m", ONE_FILE)
    monkeypatch.setenv("HF_TOKEN", token)
    refusal = Reply(status, {"X-Error-Code": code}, b"SECRET")
    server.intercept = lambda request, reply: refusal if refused_at in request.name else reply
    with pytest.raises(ferry.IoError, match=f"^hf://bucket/m.*HTTP {status}: .*{message}") as error:
        ferry.open("hf://bucket/m")
    assert "SECRET" not in str(error.value)


def test_what_the_cache_has_of_the_commit_is_not_fetched(server):
    server.add("m", sharded())
    download(server, [INDEX, "model-00001-of-00002.safetensors"])
    checkpoint = ferry.open("hf://bucket/m")
    assert_loads(checkpoint)
    assert checkpoint.path is None
    fetched = {name.rpartition("/")[2] for name, *_ in server.log}
    assert fetched == {"main", "model-00002-of-00002.safetensors"}


def test_a_cached_file_of_another_commit_is_not_used(server, tmp_path):
    server.add("m", {"model.safetensors": safetensors.numpy.save(tensors(seed=1))})
    download(server, ONE_FILE)
    snapshots = tmp_path / "huggingface/hub/models--bucket--m/snapshots"
    (snapshots / COMMIT).rename(snapshots / ("d1" * 20))
    (snapshots.parent / "refs/main").write_text("d1" * 20)
    server.add("m", ONE_FILE)
    assert_loads(ferry.open("hf://bucket/m"))


def test_offline_only_the_cache_is_used(server, monkeypatch):
    server.add("m", sharded())
    download(server, sharded())
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for location in ["hf://bucket/m", f"hf://bucket/m@{COMMIT}/{INDEX}"]:
        assert_loads(ferry.open(location))
    for location in ["hf://bucket/other", "hf://bucket/m@v2"]:
        with pytest.raises(FileNotFoundError, match="HF_HUB_OFFLINE is set"):
            ferry.open(location)
    assert not server.log
