"""transformers' models under a budget give what transformers' own loader gives."""

import copy
import gc
import json
import re
import subprocess
import sys
import weakref

import fsspec
import peft
import pytest
import torch
import transformers
from architectures import assert_identical, build, compare, outputs, tensors_of
from transformers import AutoModelForCausalLM

import tensorferry as ferry
from harness import TOP
from models import downloaded_folder
from quantised import block_fp8
from tensorferry.torch import from_pretrained, offload, pager_of, save_file, undo_offload

TOKENS = {"input_ids": torch.tensor([[5, 9, 200, 9, 31, 32]])}
ONE_TOKEN = {"input_ids": torch.tensor([[7]])}
EXPERTS = 16
EXPERT_BYTES = 3 * 64 * 64 * 4
SMALL = "200KiB"  # It holds the head, but no stack of experts.


def written(folder, model_type, save_options=None, **config):
    build(model_type, **config)[1].save_pretrained(folder, **save_options or {})
    return folder


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return written(tmp_path_factory.mktemp("llama"), "llama", tie_word_embeddings=True)


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    return written(tmp_path_factory.mktemp("mixtral"), "mixtral", num_local_experts=EXPERTS)


def loaded(folder, **options):
    return AutoModelForCausalLM.from_pretrained(folder, **options)


def paged(folder, device_budget=SMALL, **options):
    return from_pretrained(AutoModelForCausalLM, folder, device_budget=device_budget, **options)


def empty(folder, **options):
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(folder)
        return AutoModelForCausalLM.from_config(config, **options)


def assert_same_outputs(model, expected, inputs=TOKENS):
    assert_identical(outputs(model, inputs), outputs(expected, inputs))


@pytest.mark.parametrize(
    "model_type",
    [
        "bert",
        "chinese_clip",
        "ernie4_5_moe",
        "deepseek_v3",
        "falcon",
        "gemma2",
        "gpt_neox",
        "gpt_oss",
        "granitemoe",
        "jamba",
        "llama4_text",
        "mamba",
        "mixtral",
        "phi3",
        "qwen3_moe",
        "qwen3_vl_moe",
        "t5",
        "vit",
        "wav2vec2",
        "whisper",
    ],
)
def test_an_architecture_matches(model_type, tmp_path):
    assert compare(model_type, tmp_path)


def test_modules_that_transformers_keeps_in_float32_stay_so(tmp_path):
    assert compare("t5", tmp_path, dtype=torch.float16)
    expected = transformers.T5ForConditionalGeneration.from_pretrained(tmp_path, dtype="float16")
    with torch.device("meta"):
        model = transformers.T5ForConditionalGeneration(expected.config).half()
    inputs = TOKENS | {"decoder_input_ids": TOKENS["input_ids"]}
    assert_same_outputs(offload(model, tmp_path), expected, inputs)
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float16, torch.float32}


@pytest.mark.parametrize("in_config", [True, False])
def test_the_dtype_is_the_stored_one(llama, tmp_path, in_config):
    loaded(llama, dtype=torch.bfloat16).save_pretrained(tmp_path)
    if not in_config:
        config = json.loads((tmp_path / "config.json").read_text())
        (tmp_path / "config.json").write_text(json.dumps(config | {"dtype": None}))
    model = paged(tmp_path)
    assert model.dtype == torch.bfloat16
    assert_same_outputs(model, loaded(tmp_path))


def test_old_names_are_renamed(tmp_path):
    auto_class, model, inputs = build("bert")
    model.config.save_pretrained(tmp_path)
    old = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}
    state = model.state_dict()
    save_file({re.sub("|".join(old), lambda m: old[m[0]], k): state[k] for k in state}, tmp_path)
    assert_same_outputs(from_pretrained(auto_class, tmp_path), model, inputs)
    assert_same_outputs(offload(empty(tmp_path), tmp_path), model, inputs)


@pytest.mark.parametrize("model_type", ["gpt_neox", "mixtral", "qwen3_moe"])
def test_offload_follows_the_same_rules(model_type, tmp_path):
    written(tmp_path, model_type)
    assert_same_outputs(offload(empty(tmp_path), tmp_path, device_budget=SMALL), loaded(tmp_path))


@pytest.mark.parametrize("stacked", [False, True], ids=["stored one by one", "stored stacked"])
@pytest.mark.parametrize("implementation", ["eager", "batched_mm", "grouped_mm"])
def test_only_the_routed_experts_and_the_tokens_row_move(
    mixtral, tmp_path, stacked, implementation
):
    expected = loaded(mixtral, experts_implementation=implementation)
    expected.save_pretrained(tmp_path, save_original_format=not stacked)
    checkpoint = ferry.open(tmp_path)
    model = paged(checkpoint, experts_implementation=implementation)
    assert model.config._experts_implementation == implementation
    assert_same_outputs(model, expected, ONE_TOKEN)

    dense = sum(p.nbytes for n, p in model.named_parameters() if not re.search("embed|experts", n))
    needed = dense + 2 * 2 * EXPERT_BYTES  # Two layers, each with two experts.
    stats = pager_of(model).stats()
    assert (stats.bytes_to_device, stats.leased_bytes) == (needed, 0)
    assert checkpoint.read_stats().buffered_bytes == needed + 64 * 4
    for _ in range(3):
        assert_same_outputs(model, expected)
    assert pager_of(model).stats().peak_device_bytes <= stats.device_budget < EXPERTS * EXPERT_BYTES


@pytest.mark.parametrize("model_type", ["llama4_text", "qwen3_vl_moe_text", "gpt_oss"])
def test_the_budget_need_not_hold_a_stack_however_it_is_stored(model_type, tmp_path):
    auto_class, model, inputs = build(model_type)
    model.save_pretrained(tmp_path)
    model = from_pretrained(auto_class, tmp_path, device_budget=SMALL)
    assert max(parameter.nbytes for parameter in model.parameters()) > 200 << 10
    expected = auto_class.from_pretrained(tmp_path)
    torch.testing.assert_close(outputs(model, inputs), outputs(expected, inputs))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_an_expert_that_is_called_with_no_tokens_does_not_move(tmp_path, mode):
    model, expected = (
        paged(written(tmp_path, "jetmoe", num_local_experts=EXPERTS)),
        loaded(tmp_path),
    )
    assert max(parameter.nbytes for parameter in model.parameters()) > 200 << 10
    with mode():
        assert torch.equal(model(**ONE_TOKEN).logits, expected(**ONE_TOKEN).logits)
    size = sum(parameter.nbytes for parameter in model.parameters())
    assert pager_of(model).stats().bytes_to_device < size / 4


def test_a_refused_cast_leaves_the_resident_weights_as_they_were(llama):
    model = paged(llama, resident="embed_tokens")
    with pytest.raises(ferry.UsageViolationError, match="cannot be replaced"):
        model.to(torch.bfloat16)
    assert model.float() is model
    assert_same_outputs(model, loaded(llama))


def with_fp8(source, tmp_path, part_of_name):
    """The model paged with those weights in fp8, and loaded with the values that they decode to."""
    tensors, values = {}, ferry.torch.load_file(source)
    for name, weights in values.items():
        tensors[name] = weights
        if part_of_name in name:
            tensors[name], tensors[f"{name}_scale_inv"], decoded = block_fp8(weights)
            weights.copy_(decoded)
    config = json.loads((source / "config.json").read_text())
    fp8 = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    for folder, state, settings in [("fp8", tensors, config | fp8), ("plain", values, config)]:
        (tmp_path / folder).mkdir()
        save_file(state, tmp_path / folder, {"format": "pt"})
        (tmp_path / folder / "config.json").write_text(json.dumps(settings))
    return paged(tmp_path / "fp8", host_budget="16MiB"), loaded(tmp_path / "plain")


def test_quantised_experts_stay_encoded_on_the_host(mixtral, tmp_path):
    model, expected = with_fp8(mixtral, tmp_path, ".experts.")
    assert_same_outputs(model, expected, ONE_TOKEN)
    dense = sum(p.nbytes for n, p in model.named_parameters() if not re.search("embed|experts", n))
    assert pager_of(model).stats().host_bytes - dense < 2 * 2 * EXPERT_BYTES / 3
    for _ in range(2):
        assert_same_outputs(model, expected)
    with pytest.raises(ferry.InvalidArgumentError, match="dequantize=True"):
        paged(tmp_path / "fp8", dequantize=False)


def test_a_quantised_matrix_can_be_fused_with_a_plain_one(mixtral, tmp_path):
    model, expected = with_fp8(mixtral, tmp_path, ".w1.")
    assert_same_outputs(model, expected)


def test_a_location_may_be_a_url_and_brings_its_configs(llama, tmp_path):
    expected = loaded(llama)
    expected.generation_config.max_new_tokens = 3
    expected.save_pretrained(tmp_path, max_shard_size="100KB")
    fsspec.filesystem("memory").put(f"{tmp_path}/", "/llama/", recursive=True)
    model = paged("memory://llama")
    assert model.generation_config == loaded(tmp_path).generation_config
    assert torch.equal(model.generate(**TOKENS), expected.generate(**TOKENS))


def test_a_new_head_is_made_as_transformers_makes_it(llama):
    kind = transformers.AutoModelForSequenceClassification
    torch.manual_seed(0)
    model = from_pretrained(kind, llama, device_budget=SMALL, num_labels=5)
    torch.manual_seed(0)
    assert_same_outputs(model, kind.from_pretrained(llama, num_labels=5))
    assert type(model.score.weight) is torch.nn.Parameter


def test_a_model_may_bring_its_own_code(llama, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "m"))
    loaded(llama).save_pretrained(tmp_path)
    code = "import transformers\nclass Mine(transformers.LlamaForCausalLM): pass\n"
    (tmp_path / "mine.py").write_text(code)
    config = json.loads((tmp_path / "config.json").read_text())
    config["auto_map"] = {"AutoModelForCausalLM": "mine.Mine"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    mapping = AutoModelForCausalLM._model_mapping
    monkeypatch.setattr(mapping, "_extra_content", dict(mapping._extra_content))
    model = paged(tmp_path, trust_remote_code=True)
    assert type(model).__name__ == "Mine"
    assert_same_outputs(model, loaded(llama))


def test_the_config_may_name_the_weights_and_an_adapter_beside_them_is_applied(llama, tmp_path):
    with_lora(loaded(llama)).save_pretrained(tmp_path)
    with pytest.raises(ferry.UnsupportedError, match="load_adapter"):
        paged(tmp_path)
    model = loaded(llama)
    model.save_pretrained(tmp_path)
    save_file({k: 2 * v for k, v in model.state_dict().items()}, tmp_path / "other.safetensors")
    config = json.loads((tmp_path / "config.json").read_text())
    config["transformers_weights"] = "other.safetensors"
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_same_outputs(paged(tmp_path, torch_dtype="auto"), loaded(tmp_path))
    for adapter in tmp_path.glob("adapter_*"):
        adapter.unlink()
    assert_same_outputs(paged(tmp_path.as_uri()), loaded(tmp_path))
    assert_same_outputs(paged((tmp_path / "model.safetensors").as_uri()), model)


def test_a_name_on_the_hub_obeys_the_hubs_options(tmp_path):
    with pytest.raises(OSError, match="cached files"):
        paged("openai-community/gpt2", cache_dir=tmp_path, local_files_only=True)


def test_a_model_is_freed_as_soon_as_it_is_dropped(llama):
    model = paged(llama, "1GiB")
    gc.collect()
    outputs(model, TOKENS)
    weights = weakref.ref(model.lm_head.weight.weights)
    del model
    assert weights() is None


def test_what_cannot_work_is_refused_with_the_remedy(llama, tmp_path):
    with pytest.raises(ferry.OutOfMemoryError, match=r"embed_tokens\.weight"):
        paged(llama, device_budget="64KiB")
    with pytest.raises(ValueError, match="device_map= cannot be used"):
        paged(llama, device_map="auto")
    with pytest.raises(ValueError, match="resident='qproj' names no weight"):
        paged(llama, resident=["qproj"])
    save_file(loaded(llama).state_dict(), tmp_path)
    with pytest.raises(ValueError, match=r"no config\.json beside the weights; pass config="):
        paged(tmp_path)
    assert_same_outputs(paged(tmp_path, config=loaded(llama).config), loaded(llama))
    with pytest.raises(ferry.UsageViolationError, match="name it in resident="):
        copy.deepcopy(paged(llama))
    with pytest.raises(ferry.UnsupportedError, match="quantised by bitnet"):
        paged(
            llama, config=transformers.LlamaConfig(quantization_config={"quant_method": "bitnet"})
        )


@pytest.mark.parametrize("folder", ["llama", "mixtral"])
@pytest.mark.parametrize(
    "options", [{}, {"max_shard_size": "100KB", "save_original_format": False}]
)
def test_save_pretrained_writes_what_transformers_writes(request, folder, options, tmp_path):
    folder = request.getfixturevalue(folder)
    loaded(folder).save_pretrained(tmp_path / "theirs", **options)
    paged(folder).save_pretrained(tmp_path / "ours", **options)
    assert ferry.diff(tmp_path / "ours", tmp_path / "theirs") == []
    for name in ("config.json", "generation_config.json"):
        assert (tmp_path / "ours" / name).read_text() == (tmp_path / "theirs" / name).read_text()
    assert_identical(tensors_of(loaded(tmp_path / "ours")), tensors_of(loaded(folder)))


def test_a_model_can_be_saved_over_its_own_checkpoint(llama, tmp_path):
    loaded(llama).save_pretrained(tmp_path)
    model = paged(tmp_path, resident="model.norm")
    model.model.norm.weight.data *= 2
    model.save_pretrained(tmp_path)
    assert [each.name for each in ferry.diff(tmp_path, llama)] == ["model.norm.weight"]
    assert_same_outputs(model, loaded(tmp_path))


def test_saving_holds_little_of_a_real_model(tmp_path):
    program = """
import resource, sys, transformers, tensorferry.torch
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
kind = transformers.GPT2LMHeadModel
before = peak()
tensorferry.torch.from_pretrained(kind, sys.argv[1]).save_pretrained(sys.argv[2])
print((peak() - before) * (1 if sys.platform == "darwin" else 1024))
"""
    folder = downloaded_folder("openai-community/gpt2")
    growth = int(subprocess.check_output([sys.executable, "-c", program, folder, tmp_path]))
    assert growth < 160 << 20 < (tmp_path / "model.safetensors").stat().st_size / 2


def test_a_compiled_model_gives_the_same(llama):
    torch.compiler.reset()
    model = paged(llama)
    assert_same_outputs(torch.compile(model, backend="aot_eager"), loaded(llama))
    assert pager_of(model).stats().peak_device_bytes <= pager_of(model).stats().device_budget


def with_lora(model, **options):
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False, **options)
    return peft.get_peft_model(model, config).eval()


@pytest.mark.parametrize("folder", ["llama", "mixtral"])
def test_a_lora_trains_over_an_offloaded_model(request, folder, tmp_path):
    folder = request.getfixturevalue(folder)
    model, expected = with_lora(paged(folder)), with_lora(loaded(folder))
    for each in (model, expected):
        optimiser = torch.optim.SGD([p for p in each.parameters() if p.requires_grad], 0.1)
        each(**TOKENS, labels=TOKENS["input_ids"]).loss.backward()
        optimiser.step()
    assert_same_outputs(model, expected)
    assert pager_of(model).stats().leased_bytes == 0
    model.save_pretrained(tmp_path)
    assert_same_outputs(peft.PeftModel.from_pretrained(paged(folder), tmp_path), expected)


def test_peft_may_come_before_or_after(llama):
    expected = with_lora(loaded(llama))
    before = offload(with_lora(loaded(llama)), llama, device_budget=SMALL)
    after = with_lora(offload(loaded(llama), llama, device_budget=SMALL))
    for model in (before, after):
        assert_same_outputs(model, expected)
        assert pager_of(model).stats().evictions > 0
        assert_same_outputs(undo_offload(model), expected)
        assert {type(parameter) for parameter in model.parameters()} == {torch.nn.Parameter}
    with pytest.raises(ValueError, match=r"add it after offload\(\)"):
        offload(with_lora(empty(llama)), llama)


def test_resident_weights_can_be_merged_and_trained(llama):
    expected = with_lora(loaded(llama), modules_to_save=["model.norm"])
    model = with_lora(
        paged(llama, resident=["q_proj", "model.norm"]), modules_to_save=["model.norm"]
    )
    assert_same_outputs(model.merge_and_unload(), expected.merge_and_unload())

    model = with_lora(paged(llama))
    with pytest.raises(ferry.UsageViolationError, match="name it in resident="):
        model.merge_and_unload()
    assert_same_outputs(model, with_lora(loaded(llama)))


def test_a_model_that_writes_its_weights_runs_with_those_resident(tmp_path):
    resident = ["attention.output", "feed_forward.value"]
    assert compare("rwkv", tmp_path, resident=resident)


def test_the_example_answers_in_a_third_of_the_models_size():
    downloaded_folder("HuggingFaceTB/SmolLM2-135M-Instruct")
    example = TOP / "examples/chat_under_budget.py"
    answer, memory = subprocess.check_output([sys.executable, example], text=True).splitlines()
    assert "Paris" in answer
    peak, size = map(int, re.findall(r"\d+", memory))
    assert peak < size / 3
