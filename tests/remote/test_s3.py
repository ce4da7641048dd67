"""s3://, against MinIO, which checks every signature."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.numpy
import torch
import torch.distributed.checkpoint as dcp

from harness import use_python_package
from mock_server import Reply
from samples import INDEX, ONE_FILE, assert_loads, sharded, tensors

use_python_package()

import tensorferry as ferry  # noqa: E402
import tensorferry.torch  # noqa: E402


@pytest.mark.parametrize("folder", ["plain", "a b+c=d&e", "模型/é", "50%25?#@<x>'(~*)"])
def test_any_key_is_signed_and_listed(s3, folder):
    s3.add(f"{folder}/", sharded(shard_name="a b+{}.safetensors"))
    s3.add(f"{folder}/one/", {"x y+z&.safetensors": ONE_FILE["model.safetensors"]})
    for ending in ["", "/", f"/{INDEX}", "/one"]:
        checkpoint = ferry.open(f"s3://bucket/{folder}{ending}")
        assert_loads(checkpoint)
    assert checkpoint.location == f"s3://bucket/{folder}/one/x y+z&.safetensors"
    assert_loads(pickle.loads(pickle.dumps(checkpoint)))


def test_a_listing_goes_on_past_its_first_page(s3):
    with ThreadPoolExecutor(4) as threads:
        [*threads.map(lambda i: s3.add("long/", {f"a{i}": b""}), range(1001))]
    s3.add("long/", {"z.safetensors": ONE_FILE["model.safetensors"]})
    assert_loads(ferry.open("s3://bucket/long/"))


def test_a_public_bucket_needs_no_key(s3, monkeypatch):
    s3.client.create_bucket(Bucket="public")
    for name, contents in sharded().items():
        s3.client.put_object(Bucket="public", Key=name, Body=contents)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(PermissionError, match=r"HTTP 403.*set AWS_ACCESS_KEY_ID"):
        ferry.open("s3://public")
    allow = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    allow["Resource"] = ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allow]})
    s3.client.put_bucket_policy(Bucket="public", Policy=policy)
    assert_loads(ferry.open("s3://public"))


def test_a_session_token_that_grants_one_folder_opens_it(s3, monkeypatch):
    s3.add("granted/", sharded())
    s3.add("withheld/", ONE_FILE)
    grants = {"s3:GetObject": "bucket/granted/*", "s3:ListBucket": "bucket"}
    statements = [
        {"Effect": "Allow", "Action": [action], "Resource": [f"arn:aws:s3:::{resource}"]}
        for action, resource in grants.items()
    ]
    session = s3.tokens.assume_role(
        RoleArn="arn:aws:iam::000000000000:role/reader",
        RoleSessionName="test",
        Policy=json.dumps({"Version": "2012-10-17", "Statement": statements}),
    )["Credentials"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", session["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", session["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", session["SessionToken"])
    assert_loads(ferry.open("s3://bucket/granted"))
    with pytest.raises(PermissionError, match="AccessDenied"):
        ferry.open("s3://bucket/withheld")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "WRONG")
    with pytest.raises(PermissionError, match="does not accept AWS_SESSION_TOKEN"):
        ferry.open("s3://bucket/granted")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("AWS_SECRET_ACCESS_KEY", "WRONG", "HTTP 403: AWS_SECRET_ACCESS_KEY is not the secret"),
        ("AWS_ACCESS_KEY_ID", "WRONG", "HTTP 403: .* does not know this AWS_ACCESS_KEY_ID"),
        ("AWS_SECRET_ACCESS_KEY", "", "set both"),
        ("AWS_SESSION_TOKEN", "WRONG\r\nHeader: value", "AWS_SESSION_TOKEN has a character"),
        ("AWS_REGION", "us-west-2", 'region "eu-test-1", not "us-west-2"; set AWS_REGION'),
        ("AWS_REGION", "a/b", "must be a name"),
        ("AWS_ENDPOINT_URL_S3", "127.0.0.1:9", "must be a URL"),
    ],
)
def test_a_wrong_setting_is_named_and_not_shown(s3, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ferry.Error, match=message) as refused:
        ferry.open("s3://bucket/model.safetensors")
    assert "WRONG" not in str(refused.value) and "made" not in str(refused.value)


def test_what_is_missing_is_named(s3):
    with pytest.raises(FileNotFoundError, match="s3://bucket/absent: HTTP 404"):
        ferry.open("s3://bucket/absent")
    with pytest.raises(FileNotFoundError, match="no such bucket"):
        ferry.open("s3://absent/key")
    with pytest.raises(ferry.InvalidArgumentError, match="expected s3://BUCKET/KEY"):
        ferry.open("s3:///key")


def test_an_object_that_is_replaced_or_removed_fails_the_load(s3):
    s3.add("changing/", ONE_FILE)
    checkpoint = ferry.open("s3://bucket/changing")
    s3.add("changing/", {"model.safetensors": safetensors.numpy.save(tensors(seed=1))})
    with pytest.raises(ferry.IoError, match="changed on the server"):
        checkpoint.load("cpu")
    s3.client.delete_object(Bucket="bucket", Key="changing/model.safetensors")
    with pytest.raises(FileNotFoundError, match="HTTP 404"):
        checkpoint.load("cpu")


def test_a_presigned_url_is_sent_as_it_is(s3):
    s3.add("pre signed+é=/", ONE_FILE)
    key = {"Bucket": "bucket", "Key": "pre signed+é=/model.safetensors"}
    url = s3.client.generate_presigned_url("get_object", key)
    assert_loads(pickle.loads(pickle.dumps(ferry.open(url))))
    with pytest.raises(PermissionError, match="HTTP 403") as refused:
        ferry.open(url + "0")
    assert "Amz" not in str(refused.value)


def test_pytorch_offloads_and_reads_its_parts_from_a_url(s3):
    stored = torch.nn.Sequential(torch.nn.Linear(300, 300), torch.nn.Linear(300, 300))
    s3.add("torch/", sharded({name: t.numpy() for name, t in stored.state_dict().items()}))
    model = copy.deepcopy(stored).to("meta")
    tensorferry.torch.offload(model, "s3://bucket/torch", device="cpu", device_budget="1MiB")
    with torch.no_grad():
        assert torch.equal(model(torch.ones(300)), stored(torch.ones(300)))

    wanted = {"1.weight": torch.empty(300, 300)}
    reader = pickle.loads(pickle.dumps(tensorferry.torch.StorageReader("s3://bucket/torch")))
    with pytest.warns(UserWarning, match="single process"):
        dcp.load(wanted, storage_reader=reader)
    assert torch.equal(wanted["1.weight"], stored[1].weight)


def test_a_signature_does_not_follow_a_redirect(server, other_server, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "SECRET")
    other_server.add("m", ONE_FILE)
    server.intercept = lambda request, _: Reply(307, {"Location": other_server.url + request.path})
    assert_loads(ferry.open("s3://bucket/m/model.safetensors"))
    assert "SECRET" in str(server.log[0][2])
    assert not any(h["Authorization"] or "SECRET" in str(h) for *_, h in other_server.log)
