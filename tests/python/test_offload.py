"""Models whose weights are paged give the results of the loaded ones, bit for bit."""

import copy
import gc
import os
import re
import weakref

import pytest
import torch
import transformers
from torch import nn

import tensorferry as ferry
from models import downloaded_folder
from tensorferry.torch import load_file, offload, pager_of, save_file, undo_offload

WIDTH = 64
MATRIX = 4 * WIDTH * WIDTH
TOKENS = torch.arange(12).reshape(2, 6)


class Stack(nn.Module):
    """Eight layers, taken in any order, between an embedding and a head that is tied to it."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WIDTH, WIDTH)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(8))
        self.head = nn.Linear(WIDTH, WIDTH, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("scale", torch.randn(WIDTH))

    def forward(self, tokens, order=range(8)):
        x = self.embed(tokens) * self.scale
        for i in order:
            x = self.layers[i](x).tanh()
        return self.head(x @ self.layers[0].weight.T)


def empty(make):
    with torch.device("meta"):
        return make()


def saved(model, folder, rename=lambda name: name, without=()):
    state = {rename(name): value for name, value in model.state_dict().items()}
    save_file({name: value for name, value in state.items() if name not in without}, folder)
    return model.eval()


@pytest.fixture
def loaded(tmp_path):
    return saved(Stack(), tmp_path, without=["embed.weight"])


@pytest.fixture
def paged(loaded, tmp_path):
    return offload(empty(Stack), tmp_path, device_budget=2 * MATRIX + 1024)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_any_order_of_layers_stays_exact_and_within_the_budget(loaded, paged, mode):
    with mode():
        for order in [range(8)] * 3 + [[0, 2], [3, 0, 0], [], range(7, -1, -1)]:
            assert torch.equal(paged(TOKENS, order), loaded(TOKENS, order))
    pager_of(paged).synchronize()
    stats = pager_of(paged).stats()
    assert stats.peak_device_bytes <= stats.device_budget
    assert (stats.leased_bytes, stats.in_flight_bytes) == (0, 0)
    assert stats.prefetches > 0


def test_a_tied_weight_is_charged_once(loaded, tmp_path):
    paged = offload(empty(Stack), tmp_path, device_budget="1MiB")
    paged(TOKENS)
    assert paged.head.weight is paged.embed.weight
    assert pager_of(paged).stats().device_bytes == sum(p.nbytes for p in loaded.parameters())


def test_a_tied_weight_that_is_stored_twice_keeps_both_values(tmp_path):
    untied = Stack()
    untied.head.weight = nn.Parameter(torch.randn(WIDTH, WIDTH))
    expected = saved(untied, tmp_path)(TOKENS)
    model = offload(empty(Stack), tmp_path)
    assert torch.equal(model(TOKENS), expected)
    assert undo_offload(model).head.weight is model.embed.weight


@torch.inference_mode()
def test_no_result_shares_the_pagers_memory(loaded, paged):
    weight = paged.layers[3].weight
    weight.type_as(torch.zeros(1)).zero_()
    assert pager_of(paged).stats().leased_bytes == 0
    assert weight.tolist() == loaded.layers[3].weight.tolist()


def test_an_exception_in_forward_holds_nothing(loaded, paged):
    failures = []
    for arguments in [(TOKENS, [0, 1, 99]), (TOKENS + WIDTH,)]:
        with pytest.raises(IndexError) as failure:
            paged(*arguments)
        failures.append(failure)
    assert pager_of(paged).stats().leased_bytes == 0
    assert torch.equal(paged(TOKENS), loaded(TOKENS))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_views_of_weights_may_be_kept_but_not_written(loaded, paged, mode):
    def views(model):
        weight = model.layers[3].weight
        return [
            *weight.T[1::2].chunk(2),
            weight.data.view(torch.int16)[3],
            weight.T.reshape(-1),
            weight.to(torch.float64),
            torch.view_as_complex(weight.view(-1, 2)).conj(),
            *model.state_dict().values(),
        ]

    with mode():
        kept = views(paged)
        paged(TOKENS)
        assert all(map(torch.equal, kept, views(loaded)))
        with pytest.raises(ferry.UsageViolationError, match=r'"layers\.3\.weight" is read-only'):
            kept[0].mul_(2)
    with pytest.raises(BufferError, match="has no address"):
        ferry.BufferView(kept[0])


def test_weights_cannot_be_replaced_behind_the_pagers_back(loaded, paged):
    with pytest.raises(ferry.UsageViolationError, match="cannot be replaced"):
        paged.head.weight.data = torch.zeros(WIDTH, WIDTH)
    with pytest.raises(ferry.UsageViolationError, match="cannot be replaced"):
        paged.layers.half()
    assert torch.equal(paged.to("cpu").float()(TOKENS), loaded(TOKENS))


def test_a_model_can_be_emptied_and_then_copied_but_not_shared(paged):
    with pytest.raises(BufferError, match="has no address"):
        paged.share_memory()
    twin = copy.deepcopy(paged.to("meta"))
    assert twin.half() is twin
    assert (twin.head.weight.dtype, paged.head.weight.dtype) == (torch.float16, torch.float32)


def test_an_offloaded_model_can_be_saved(loaded, paged, tmp_path):
    save_file(paged.state_dict(), tmp_path / "again.safetensors")
    again = offload(empty(Stack), tmp_path / "again.safetensors")
    assert torch.equal(again(TOKENS), loaded(TOKENS))

    def odd_ones(weight):
        return {"one": weight[:1, 3], "scalar": weight[2, 2], "none": weight[:0], "T": weight.T}

    save_file(odd_ones(paged.head.weight) | {"flags": TOKENS > 3}, tmp_path / "odd.safetensors")
    expected = odd_ones(loaded.head.weight) | {"flags": TOKENS > 3}
    torch.testing.assert_close(load_file(tmp_path / "odd.safetensors"), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), (2, 5, 16)),
        (lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), (2, 3, 8, 8)),
        (lambda: nn.LSTM(8, 8, 2), (5, 2, 8)),
        (lambda: nn.utils.spectral_norm(nn.Linear(8, 8)), (2, 8)),
    ],
    ids=["attention", "convolution", "recurrence", "a weight that a hook computes"],
)
@torch.no_grad()
def test_pytorchs_own_modules_run_unmodified(tmp_path, make, shape):
    model, x = make(), torch.randn(shape)
    model(x)  # In training mode, so that the buffers have values of their own.
    expected = saved(model, tmp_path)(x)
    torch.testing.assert_close(offload(empty(make), tmp_path)(x), expected, rtol=0, atol=0)


def test_names_may_lack_a_prefix_on_either_side(tmp_path):
    loaded = saved(Stack(), tmp_path)
    wrapped = offload(nn.ModuleDict({"body": empty(Stack)}), tmp_path)
    assert torch.equal(wrapped["body"](TOKENS), loaded(TOKENS))
    saved(loaded, tmp_path, lambda name: f"body.{name}")
    assert torch.equal(offload(empty(Stack), tmp_path)(TOKENS), loaded(TOKENS))

    save_file(nn.ModuleDict({"teacher": Stack(), "student": Stack()}).state_dict(), tmp_path)
    with pytest.raises(ValueError, match="fits the model in two ways"):
        offload(empty(Stack), tmp_path)


class Transposed(nn.Linear):
    """Its checkpoints have the weight under another name, and transposed."""

    def _load_from_state_dict(self, state, prefix, *_):
        with torch.no_grad():
            self.weight.copy_(state[f"{prefix}kernel"].T)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_it_accepts_what_a_strict_load_accepts(tmp_path):
    def make():
        normed = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
        return nn.Sequential(normed, nn.BatchNorm1d(4), Transposed(4, 4, bias=False), nn.PReLU())

    old = nn.Sequential(nn.utils.weight_norm(nn.Linear(4, 4)), nn.BatchNorm1d(4)).state_dict()
    del old["1.num_batches_tracked"]
    state = {**old, "2.kernel": torch.randn(4, 4), "3.weight": torch.tensor([2])}
    save_file(state, tmp_path)
    expected, x = make().eval(), torch.randn(3, 4)
    expected.load_state_dict(state)
    assert torch.equal(offload(empty(make), tmp_path)(x), expected(x))


class Doubled(nn.Linear):
    """It doubles what it loads, keeps the sum in a buffer, and converts old checkpoints."""

    _version = 2

    def __init__(self):
        super().__init__(4, 4, bias=False)
        self.register_buffer("total", torch.zeros(()), persistent=False)
        self.step = torch.zeros(1, device="cpu")

    def get_extra_state(self):
        return self.step

    def set_extra_state(self, state):
        self.step = state

    @torch.no_grad()
    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        super()._load_from_state_dict(state, prefix, metadata, *rest)
        self.weight.data *= 2 if metadata.get("version") == 2 else -1
        self.total += self.weight.sum().item()


def test_what_a_modules_own_loader_writes_is_kept(tmp_path):
    original = Doubled()
    original.step += 7
    saved(original, tmp_path)
    model = offload(empty(Doubled), tmp_path)
    assert torch.equal(model.weight, 2 * original.weight)
    assert (model.total, model.step) == (model.weight.sum(), 7)

    model = empty(Doubled)
    with pytest.raises(ValueError, match="names no weight"):
        offload(model, tmp_path, resident="absent")
    assert model.step == 0


def test_codes_are_not_taken_for_weights(tmp_path):
    save_file({"weight": torch.ones(4, 4, dtype=torch.int8), "SCB": torch.ones(4)}, tmp_path)
    with pytest.raises(ValueError, match="in the model but I8"):
        offload(nn.Linear(4, 4, bias=False), tmp_path)


def test_a_tensor_that_pytorch_cannot_hold_is_passed_over(tmp_path):
    narrow = ferry.BufferView(bytes(3)).typed("f6e2m3").shaped([4])
    ferry.save(tmp_path, {"weight": torch.ones(1), "unused": narrow})
    assert offload(empty(nn.PReLU), tmp_path).weight.tolist() == [1]


def test_stored_names_can_be_renamed_or_left_out(tmp_path):
    loaded = saved(Stack(), tmp_path, lambda name: name.replace("layers", "blocks"))

    def rename(name):
        return None if name == "head.weight" else name.replace("blocks", "layers")

    assert torch.equal(offload(empty(Stack), tmp_path, rename=rename)(TOKENS), loaded(TOKENS))
    with pytest.raises(ValueError, match='rename gives "same" for both'):
        offload(empty(Stack), tmp_path, rename=lambda name: "same")


@pytest.mark.parametrize("pattern", ["layers.1", "1.weight", "*s.[1].w*", re.compile(r"1\.w")])
def test_a_resident_weight_can_be_trained(loaded, tmp_path, pattern):
    paged = offload(empty(Stack), tmp_path, device_budget=2 * MATRIX, resident=[pattern])
    for model in (paged, loaded):
        weight = model.requires_grad_(False).layers[1].weight.requires_grad_()
        model(TOKENS).sum().backward()
        torch.optim.SGD([weight], 0.1).step()
    assert torch.equal(paged(TOKENS), loaded(TOKENS))
    assert type(paged.layers[2].weight) is not nn.Parameter
    assert torch.equal(undo_offload(paged).layers[1].weight, loaded.layers[1].weight)

    model = Stack()
    weight = model.layers[1].weight
    assert offload(model, tmp_path, resident=pattern).layers[1].weight is weight
    with pytest.raises(ferry.InvalidStateError, match="not given to offload"):
        undo_offload(model.layers)


def test_an_embedding_larger_than_the_budget_is_read_by_rows(tmp_path):
    loaded = saved(nn.Embedding(10_000, WIDTH), tmp_path)
    checkpoint = ferry.open(tmp_path)
    paged = offload(nn.Embedding(10_000, WIDTH, device="meta"), checkpoint, device_budget=1024)
    ids = torch.tensor([[9_999, 3], [4, 3]])
    assert torch.equal(paged(ids), loaded(ids))
    assert checkpoint.read_stats().buffered_bytes == 3 * 4 * WIDTH
    for each in (ids.int(), ids[0, 0], ids[:0], torch.arange(10_000)):
        assert torch.equal(paged(each), loaded(each))
        assert torch.equal(paged.weight[-each - 1], loaded.weight[-each - 1])
    for wrong in (-1, 10_000):
        with pytest.raises(IndexError):
            paged(torch.tensor([wrong]))


@pytest.mark.parametrize("backend", ["eager", "inductor"])
@torch.no_grad()
def test_a_compiled_module_gives_the_same(tmp_path, backend):
    torch.compiler.reset()
    loaded, x = saved(nn.Linear(WIDTH, WIDTH), tmp_path), torch.randn(3, WIDTH)
    paged = offload(nn.Linear(WIDTH, WIDTH, device="meta"), tmp_path)
    assert torch.equal(torch.compile(paged, backend=backend)(x), loaded(x))


def test_a_budget_that_holds_everything_reads_each_weight_once(loaded, tmp_path):
    paged = offload(empty(Stack), tmp_path, device_budget="1MiB")
    for mode in (torch.inference_mode, torch.no_grad, torch.enable_grad):
        with mode():
            assert torch.equal(paged(TOKENS), loaded(TOKENS))
    assert pager_of(paged).stats().bytes_from_disk == sum(p.nbytes for p in loaded.parameters())
    with pytest.raises(ferry.UsageViolationError, match="read-only"), torch.no_grad():
        paged.head.weight.mul_(2)


def test_a_stack_that_just_fits_can_be_used_whole_and_by_experts(tmp_path):
    def make():
        return nn.ParameterDict({"experts": torch.randn(4, 8, 8)})

    stack = saved(make(), tmp_path).experts
    paged = offload(empty(make), tmp_path, device_budget=stack.nbytes).experts
    for use in (lambda w: w[2] + 1, torch.sum, lambda w: w[torch.tensor([3, 0, 3])]):
        assert torch.equal(use(paged), use(stack))


def test_weights_are_cast_to_the_models_dtype(loaded, tmp_path):
    paged = offload(empty(Stack).bfloat16(), ferry.open(tmp_path), device_budget=MATRIX)
    assert torch.equal(paged(TOKENS), loaded.bfloat16()(TOKENS))


def test_a_model_that_cannot_be_offloaded_is_told_why_and_left_alone(tmp_path):
    model = empty(Stack)
    saved(Stack(), tmp_path, without=["layers.5.bias", "scale"])
    with pytest.raises(ValueError, match=r'lacks "layers\.5\.bias", "scale"'):
        offload(model, tmp_path)
    saved(Stack(), tmp_path)
    with pytest.raises(MemoryError, match=r"embed\.weight"):
        offload(model, tmp_path, device_budget=MATRIX - 1)
    model.layers[1].mask = torch.ones(WIDTH, device="meta")
    model.layers[1].register_forward_pre_hook(lambda *_: None)
    with pytest.raises(ValueError, match=r'lacks "layers\.1\.mask"'):
        offload(model, tmp_path)
    saved(Stack().to(torch.float8_e4m3fn), tmp_path)
    with pytest.raises(ValueError, match=r"float32.* in the model but F8_E4M3"):
        offload(model, tmp_path)
    saved(Stack(), tmp_path)
    model.layers[2] = nn.Linear(WIDTH, 3, device="meta")
    with pytest.raises(ValueError, match=r'"layers\.2\.weight" is .*\[3, 64\] in the model but'):
        offload(model, tmp_path)
    assert all(parameter.is_meta for parameter in model.parameters())


def test_a_checkpoint_that_shrinks_is_an_error(paged, tmp_path):
    os.truncate(tmp_path / "model.safetensors", 100)
    with pytest.raises(OSError, match=r"model\.safetensors"):
        paged(TOKENS)


def test_offloading_can_be_undone_and_done_again(loaded, tmp_path):
    model = empty(Stack)
    original = model.state_dict(keep_vars=True)
    before = ferry.memory_stats("cpu").active_bytes
    for _ in range(2):
        assert torch.equal(offload(model, tmp_path)(TOKENS), loaded(TOKENS))
        with pytest.raises(ferry.InvalidStateError, match="offloaded already"):
            offload(model, tmp_path)
        pager_of(model).synchronize()
        restored = undo_offload(model).state_dict(keep_vars=True)
        assert all(restored[name] is tensor for name, tensor in original.items())
        assert model.training
        assert ferry.memory_stats("cpu").active_bytes <= before
    with pytest.raises(ferry.InvalidStateError, match="not given to offload"):
        undo_offload(model)


def test_an_offloaded_model_is_freed_like_any_other(loaded, tmp_path):
    alive = weakref.ref(offload(empty(Stack), tmp_path))
    gc.collect()
    assert alive() is None


def test_buffers_that_transformers_computes_are_computed(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=64, num_hidden_layers=2, **sizes)
    loaded = saved(transformers.LlamaForCausalLM(config), tmp_path)
    paged = offload(empty(lambda: transformers.LlamaForCausalLM(config)), tmp_path)
    assert torch.equal(paged(TOKENS).logits, loaded(TOKENS).logits)

    model = empty(lambda: transformers.LlamaForCausalLM(config))
    model.lm_head.register_buffer("unknown", torch.ones(1, device="meta"), persistent=False)
    with pytest.raises(ValueError, match=r'lacks "lm_head\.unknown"'):
        offload(model, tmp_path)


@pytest.mark.parametrize(
    ("repository", "kind", "budget"),
    [
        ("openai-community/gpt2", transformers.AutoModelForCausalLM, 256 << 20),
        ("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM, 128 << 20),
    ],
    ids=["gpt2", "t5-small"],
)
def test_a_real_model_generates_the_same_text_within_its_budget(repository, kind, budget):
    folder = downloaded_folder(repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("translate English to German: The ferry is late.", return_tensors="pt")

    def generate(model):
        options = {"output_logits": True, "return_dict_in_generate": True}
        result = model.generate(**prompt, max_new_tokens=8, do_sample=False, **options)
        return tokenizer.decode(result.sequences[0]), torch.stack(result.logits)

    config = transformers.AutoConfig.from_pretrained(folder)
    paged = offload(empty(lambda: kind.from_config(config)), folder, device_budget=budget)
    text, logits = generate(paged)
    expected_text, expected_logits = generate(kind.from_pretrained(folder))
    assert text == expected_text
    assert torch.equal(logits, expected_logits)
    stats = pager_of(paged).stats()
    assert stats.peak_device_bytes <= budget < sum(p.nbytes for p in paged.parameters())
