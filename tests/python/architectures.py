"""Builds transformers' architectures small, and compares `from_pretrained` with transformers' own.

As a program it sweeps them all, or those named: `./run sweep [MODEL_TYPE...]`.
"""

import collections
import inspect
import itertools
import multiprocessing
import sys
import tempfile
import warnings

import torch
import transformers
from torch.utils._pytree import tree_leaves
from transformers.models.auto import modeling_auto

from harness import use_python_package

use_python_package()
from tensorferry.torch import from_pretrained, pager_of  # noqa: E402

MOST_PARAMETERS = 25_000_000
SECONDS_FOR_EACH = 60

# The first head that an architecture can be built with is the one that is tested.
HEADS = {
    "AutoModelForSeq2SeqLM": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    "AutoModelForCausalLM": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "AutoModelForImageTextToText": modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    "AutoModel": modeling_auto.MODEL_MAPPING_NAMES,
}


def settings(groups):
    return {name: value for value, names in groups.items() for name in names.split()}


COUNTS = settings(
    {
        2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers depth "
        "num_decoder_layers num_encoder_layers num_experts_per_tok moe_topk moe_k top_k_experts "
        "moe_top_k",
        8: "num_experts num_local_experts n_routed_experts moe_num_experts",
        1: "n_group topk_group first_k_dense_replace n_shared_experts n_groups mamba_n_groups",
        64: "intermediate_size ffn_dim d_ff encoder_ffn_dim decoder_ffn_dim ffn_hidden_size "
        "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
        "intermediate_size_mlp expert_ffn_hidden_size dim_ff d_inner",
    }
)
WIDTHS = settings(
    {
        64: "hidden_size d_model n_embd embed_dim embedding_size dim emb_dim out_hidden_size "
        "word_embed_proj_dim attention_hidden_size",
        4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads "
        "decoder_attention_heads num_key_value_heads num_kv_heads",
        16: "head_dim d_kv d_head kv_channels v_head_dim q_lora_rank kv_lora_rank mamba_d_head "
        "mamba_head_dim mamba_d_state ssm_state_size mamba_chunk_size",
        8: "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_n_heads mamba_num_heads",
    }
)
VOCABULARY = settings({512: "vocab_size vocab_size_per_layer_input decoder_vocab_size"})
# Two heads of 128, which many models' rotary embeddings are fixed to.
LARGE_HEADS = {name: {64: 256, 4: 2}[size] for name, size in WIDTHS.items() if size in (64, 4)}
# Sizes that some default configs leave as None, although the model needs them.
OFTEN_UNSET = (
    "head_dim num_key_value_heads vocab_size n_routed_experts n_shared_experts num_experts_per_tok"
)

# Tried in turn, since many configs tie one size to another.
WAYS_TO_SHRINK = [
    COUNTS | WIDTHS | VOCABULARY,
    COUNTS | LARGE_HEADS | VOCABULARY,
    COUNTS | WIDTHS,
    {k: v for k, v in COUNTS.items() if v != 2} | WIDTHS | VOCABULARY,
    COUNTS | VOCABULARY,
    {},
]


class CannotBuildError(Exception):
    """transformers itself cannot make a small model of it, or save and load that."""


def shrunk(config, sizes):
    """The arguments that make a smaller config of the same kind."""
    arguments = {}
    given = inspect.signature(type(config).__init__).parameters
    for name, value in vars(config).items():
        if isinstance(value, transformers.PreTrainedConfig):
            arguments[name] = type(value)(**shrunk(value, sizes))
        elif name not in given:
            continue
        elif type(value) is int and name in sizes:
            arguments[name] = min(value, sizes[name])
        elif value is None and name in sizes and name in OFTEN_UNSET.split():
            arguments[name] = sizes[name]
        elif sizes and isinstance(value, list | tuple) and name in ("depths", "hidden_sizes"):
            arguments[name] = [min(each, 1 if name == "depths" else 64) for each in value]
        elif type(value) is int and name.endswith(("_token_id", "_token_index")):
            vocabulary = sizes.get("vocab_size", value + 1)
            arguments[name] = value if value < vocabulary else 100 + value % 400
    return arguments


def inputs_for(model):
    """Ways to call it, of which the first that works is used."""
    config = model.config
    tokens = torch.randint(3, 60, (2, 8))
    side = getattr(getattr(config, "vision_config", config), "image_size", None)
    side = side if isinstance(side, int) else 64
    pixels = torch.randn(1, getattr(config, "num_channels", None) or 3, side, side)
    frames = 2 * (getattr(config, "max_source_positions", None) or 32)
    bins = getattr(config, "num_mel_bins", None) or 80
    return [
        {"input_ids": tokens, "decoder_input_ids": tokens},
        {"input_ids": tokens},
        {"input_ids": tokens, "use_cache": False},
        {"pixel_values": pixels},
        {"input_ids": tokens[:1], "pixel_values": pixels},
        {"input_values": torch.randn(1, 4000)},
        {"input_values": torch.randn(1, 1, 4000)},
        {"input_values": torch.randn(1, 4000), "decoder_input_ids": tokens[:1]},
        {"input_features": torch.randn(2, bins, frames)},
        {"input_features": torch.randn(2, bins, frames), "decoder_input_ids": tokens},
        {"input_features": torch.randn(2, frames, bins)},
    ]


@torch.no_grad()
def outputs(model, inputs):
    torch.manual_seed(0)
    return [leaf for leaf in tree_leaves(model(**inputs)) if isinstance(leaf, torch.Tensor)]


def working_inputs(model):
    taken = inspect.signature(model.forward).parameters
    for inputs in inputs_for(model):
        try:
            if inputs.keys() - {"use_cache"} <= taken.keys() and outputs(model, inputs):
                return inputs
        except Exception:
            continue
    return None


def build(model_type, **overrides):
    """Gives the Auto class, a small model with random weights, and inputs for it or None."""
    heads = [getattr(transformers, name) for name, types in HEADS.items() if model_type in types]
    built, reason = None, "it stays too large"
    for auto_class, sizes in itertools.product(heads, WAYS_TO_SHRINK):
        try:
            default = transformers.AutoConfig.for_model(model_type)
            config = type(default)(**shrunk(default, sizes) | overrides)
            with torch.device("meta"):
                if auto_class.from_config(config).num_parameters() > MOST_PARAMETERS:
                    continue
            torch.manual_seed(0)
            model = auto_class.from_config(config).eval()
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            continue
        # Weights that start as ones or zeros would hide a mix-up.
        for parameter in model.parameters():
            if parameter.is_floating_point():
                parameter.data += 0.01 * torch.randn_like(parameter)
        built = auto_class, model, working_inputs(model)
        if built[2]:
            break
    if built is None:
        raise CannotBuildError(reason)
    return built


def tensors_of(model):
    return dict(model.named_buffers()) | model.state_dict()


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def compare(model_type, folder, **options):
    """Raises unless both loaders agree bit for bit. Says whether outputs were compared too."""
    auto_class, model, inputs = build(model_type)
    try:
        model.save_pretrained(folder)
        torch.manual_seed(0)
        expected = auto_class.from_pretrained(folder, dtype=options.get("dtype"))
        expected_outputs = inputs and outputs(expected, inputs)
    except Exception as error:
        raise CannotBuildError(f"{type(error).__name__}: {error}") from error

    sizes = [parameter.nbytes for parameter in expected.parameters()]
    budget = max(sum(sizes) // 3, 3 * max(sizes))
    torch.manual_seed(0)
    paged = from_pretrained(auto_class, folder, device_budget=budget, **options)
    assert type(paged) is type(expected)
    if inputs:
        assert_identical(outputs(paged, inputs), expected_outputs)
    assert_identical({k: v.clone() for k, v in tensors_of(paged).items()}, tensors_of(expected))
    assert 0 < pager_of(paged).stats().peak_device_bytes <= budget
    return bool(inputs)


def report(model_type, connection):
    try:
        with tempfile.TemporaryDirectory() as folder:
            verdict = "match" if compare(model_type, folder) else "weights match, not run"
        connection.send((verdict, ""))
    except CannotBuildError as error:
        connection.send(("not built", str(error)))
    except AssertionError as error:
        connection.send(("DIFFERS", str(error)))
    except Exception as error:
        connection.send(("refused", f"{type(error).__name__}: {error}"))


def verdict_on(model_type):
    """In a process of its own, since some default configs take all the memory or time there is."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=report, args=(model_type, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(SECONDS_FOR_EACH) else ("unfinished", "too slow")
    except EOFError:
        return "unfinished", "its process died"
    finally:
        process.kill()
        process.join()


def main(model_types):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    # Imported once, and not in each process.
    from transformers import LlamaForCausalLM  # noqa: F401

    import tensorferry.torch._save_pretrained  # noqa: F401

    counts = collections.Counter()
    for model_type in model_types or sorted({each for types in HEADS.values() for each in types}):
        verdict, reason = verdict_on(model_type)
        counts[verdict] += 1
        print(f"{model_type:36} {verdict:24} {' '.join(reason.split())[:200]}", flush=True)
    print(f"transformers {transformers.__version__}: {dict(counts)}")
    return 1 if counts["DIFFERS"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
