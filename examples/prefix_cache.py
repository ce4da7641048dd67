"""GPT-2 answers a second question about a long text without computing the text again.

    python examples/prefix_cache.py path/to/gpt2

The engine has a pool of KV blocks, which every request reuses. A `BlockCache` keeps the blocks of
earlier prompts, some in host memory and the rest on disk.
"""

import hashlib
import sys
import time

import torch
import transformers

import tensorferry as ferry

BLOCK_TOKENS = 16
TEXT = "".join(f"The {hour} o'clock ferry leaves from pier {hour % 5}. " for hour in range(1, 41))


def block_keys(tokens: list[int]) -> list[int]:
    """A key for each whole block. It stands for all the tokens so far, as the block's values do."""
    digest = hashlib.sha256()
    keys = []
    for end in range(BLOCK_TOKENS, len(tokens) + 1, BLOCK_TOKENS):
        digest.update(str(tokens[end - BLOCK_TOKENS : end]).encode())
        keys.append(int.from_bytes(digest.digest()))
    return keys


class Engine:
    def __init__(self, model: transformers.GPT2LMHeadModel) -> None:
        self.model = model
        config = model.config
        blocks, head_size = config.n_positions // BLOCK_TOKENS, config.n_embd // config.n_head
        shape = (2, blocks, BLOCK_TOKENS, config.n_head, head_size)  # Keys, and then values.
        self.pool = [torch.zeros(shape, device=model.device) for _ in range(config.n_layer)]
        self.cache = ferry.BlockCache(
            self.pool, host_budget="18MiB", disk_budget="1GiB", block_axis=1
        )

    def answer(self, prompt: list[int]) -> list[int]:
        keys = block_keys(prompt[:-1])  # The last token is always computed, for its logits.
        found = self.cache.match(keys)
        self.cache.load(keys[:found], range(found))

        past = transformers.DynamicCache()
        for number, layer in enumerate(self.pool):
            key_states, value_states = layer[:, None, :found].flatten(2, 3).transpose(2, 3)
            past.update(key_states, value_states, number)
        answer = generate(self.model, prompt, past)

        new = slice(found * BLOCK_TOKENS, len(keys) * BLOCK_TOKENS)
        for layer, computed in zip(self.pool, past.layers, strict=True):
            states = torch.cat([computed.keys[:, :, new], computed.values[:, :, new]])
            layer.flatten(1, 2)[:, new] = states.transpose(1, 2)
        with self.cache.hold(keys[:found]):  # So the prefix's start is the last to be evicted.
            self.cache.store(keys[found:], range(found, len(keys)))
        return answer


def generate(
    model: transformers.GPT2LMHeadModel, prompt: list[int], past: transformers.DynamicCache
) -> list[int]:
    """Computes the tokens that `past` does not have, and then eight more."""
    answer: list[int] = []
    while len(answer) < 8:
        unseen = torch.tensor([(prompt + answer)[past.get_seq_length() :]], device=model.device)
        answer.append(int(model(unseen, past, logits_to_keep=1).logits.argmax()))
    return answer


def main(path: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(path)
    engine = Engine(transformers.GPT2LMHeadModel.from_pretrained(path).requires_grad_(False))
    engine.answer(tokenizer.encode(TEXT + "The first ferry"))
    for layer in engine.pool:
        layer.zero_()  # Other requests have used the pool since.

    prompt = tokenizer.encode(TEXT + "The 7 o'clock ferry")
    started = time.perf_counter()
    expected = generate(engine.model, prompt, transformers.DynamicCache())
    computed = time.perf_counter()
    answer = engine.answer(prompt)
    without, with_cache = 1e3 * (computed - started), 1e3 * (time.perf_counter() - computed)

    if answer != expected:
        sys.exit(f"the answers differ: {answer} and {expected}")
    print(f"After {len(prompt)} tokens, the same tokens both ways: {tokenizer.decode(answer)!r}")
    print(f"{without:.0f} ms without the cache, {with_cache:.0f} with:", end=" ")
    print(f"{without - with_cache:.0f} ms saved")
    print(engine.cache.stats())


if __name__ == "__main__":
    main(sys.argv[1])
