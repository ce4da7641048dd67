"""`tensorferry.patch` under the real libraries."""

import pkgutil
import subprocess
import sys
import tomllib
from types import ModuleType

import accelerate
import diffusers
import peft
import pytest
import safetensors.torch
import timm
import torch
import transformers

import tensorferry as ferry
import tensorferry.safetensors.torch
from harness import TOP
from models import downloaded, downloaded_folder


def loads_alike(load):
    """Checks that the patch takes part, and changes no bit."""
    expected = load().state_dict()
    before = ferry.safetensors.stats()
    with ferry.patch():
        found = load().state_dict()
    assert ferry.safetensors.stats().files > before.files
    assert ferry.safetensors.stats().bytes > before.bytes
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_transformers(dtype):
    folder = downloaded_folder("google-t5/t5-small")
    loads_alike(lambda: transformers.AutoModel.from_pretrained(folder, dtype=dtype))


def small_gpt2():
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=99)
    return transformers.GPT2LMHeadModel(config)


def test_transformers_saves_the_same_shards(tmp_path):
    small_gpt2().save_pretrained(tmp_path / "theirs", max_shard_size="100KB")
    with ferry.patch():
        small_gpt2().save_pretrained(tmp_path / "ours", max_shard_size="100KB")
    theirs, ours = (
        {file.name: file.read_bytes() for file in (tmp_path / side).iterdir()}
        for side in ("theirs", "ours")
    )
    assert "model.safetensors.index.json" in ours
    assert ours == theirs


def test_peft(tmp_path):
    config = peft.LoraConfig(
        target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False
    )
    peft.get_peft_model(small_gpt2(), config).save_pretrained(tmp_path)
    loads_alike(lambda: peft.PeftModel.from_pretrained(small_gpt2(), tmp_path))
    assert ferry.open(tmp_path).path.name == "adapter_model.safetensors"


def test_accelerate(tmp_path):
    small_gpt2().save_pretrained(tmp_path, max_shard_size="100KB")

    def load():
        with accelerate.init_empty_weights():
            model = small_gpt2()
        model.tie_weights()
        return accelerate.load_checkpoint_and_dispatch(model, str(tmp_path), device_map={"": "cpu"})

    loads_alike(load)


def test_timm():
    file = downloaded("timm/resnet18.a1_in1k")
    loads_alike(lambda: timm.create_model("resnet18", checkpoint_path=str(file)))


@pytest.mark.parametrize("max_shard_size", ["100KB", "1GB"])
def test_diffusers_and_the_folders_that_it_writes(tmp_path, max_shard_size):
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    unet = diffusers.UNet2DModel(8, block_out_channels=[32], **blocks)
    pipeline = diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler())
    pipeline.save_pretrained(tmp_path, max_shard_size=max_shard_size)
    unet.half()
    pipeline.save_pretrained(tmp_path, max_shard_size=max_shard_size, variant="fp16")
    for variant, dtype in (None, ferry.DType.F32), ("fp16", ferry.DType.F16):
        loads_alike(lambda v=variant: type(pipeline).from_pretrained(tmp_path, variant=v).unet)
        tensors = ferry.open(tmp_path / "unet", variant=variant).tensors()
        assert {(t.name, t.dtype) for t in tensors} == {(name, dtype) for name in unet.state_dict()}
    with pytest.raises(ferry.BadFormatError, match=r'pipeline.*"unet"'):
        ferry.open(tmp_path)


def test_a_block_that_ends_leaves_a_later_calls_patch_in_force():
    original = safetensors.safe_open
    with ferry.patch():
        later = ferry.patch()
    with later:
        assert safetensors.safe_open is not original
    assert safetensors.safe_open is original


def test_libraries_imported_afterwards_are_patched_and_unpatched():
    program = """
import sys, tensorferry
tensorferry.patch()
import safetensors.numpy, transformers
load = lambda: transformers.AutoModel.from_pretrained(sys.argv[1])
size = sum(weight.nbytes for weight in load().parameters())
patched = tensorferry.safetensors.stats()
assert patched.files and patched.bytes >= size
tensorferry.unpatch()
safetensors.numpy.load(safetensors.numpy.save({}))
load()
assert tensorferry.safetensors.stats() == patched
"""
    python = [sys.executable, "-W", "error:tensorferry"]
    subprocess.run([*python, "-c", program, downloaded_folder("google-t5/t5-small")], check=True)


def test_undoing_restores_what_was_patched_and_nothing_else(monkeypatch):
    library = ModuleType("library")
    library.theirs = original = safetensors.torch.load_file
    library.ours = tensorferry.safetensors.torch.load_file
    monkeypatch.setitem(sys.modules, "library", library)
    hooks = list(sys.meta_path)
    with ferry.patch():
        with ferry.patch():
            pass
        assert library.theirs is safetensors.torch.load_file is not original
    assert library.theirs is safetensors.torch.load_file is original
    assert library.ours is tensorferry.safetensors.torch.load_file
    assert sys.meta_path == hooks


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("safetensors.__version__", "9.0.0"),
        (
            "transformers.core_model_loading._materialize_copy",
            lambda tensor, d, t: tensor[...].to(d, t),
        ),
    ],
)
def test_an_unknown_version_gets_a_warning_and_the_right_weights(monkeypatch, name, value):
    monkeypatch.setattr(name, value)
    folder = downloaded_folder("google-t5/t5-small")
    with pytest.warns(UserWarning, match=f"tensorferry.patch.*{name.partition('.')[0]}"):
        loads_alike(lambda: transformers.AutoModel.from_pretrained(folder, dtype=torch.bfloat16))


def test_the_vllm_plugin_only_warns_where_it_cannot_register(monkeypatch):
    project = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]
    register = pkgutil.resolve_name(project["entry-points"]["vllm.general_plugins"]["tensorferry"])
    monkeypatch.setitem(sys.modules, "vllm", ModuleType("vllm"))
    with pytest.warns(UserWarning, match="version of vLLM is not known"):
        register()
