"""The load format in a real vLLM, which is too large for CI. Where both packages are installed:

python tests/libraries/in_vllm.py MODEL
"""

import os
import sys

os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
os.environ["VLLM_ALLOW_INSECURE_SERIALIZATION"] = "1"  # Its worker runs the function below.
os.environ["VLLM_NO_USAGE_STATS"] = "1"


def inspect_worker(model):
    import hashlib

    import torch

    import tensorferry.safetensors

    digest = hashlib.sha256()
    for weight in model.state_dict().values():
        digest.update(weight.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest(), tensorferry.safetensors.stats().bytes


def run(model, load_format, results):
    import vllm

    engine = vllm.LLM(model, load_format=load_format, enforce_eager=True, max_model_len=64)
    greedy = vllm.SamplingParams(temperature=0, max_tokens=12)
    text = engine.generate("The capital of France is", greedy)[0].outputs[0].text
    results.put((text, *engine.apply_model(inspect_worker)[0]))


if __name__ == "__main__":
    import multiprocessing

    context = multiprocessing.get_context("spawn")
    results = context.SimpleQueue()
    for load_format in "auto", "tensorferry":
        process = context.Process(target=run, args=(sys.argv[1], load_format, results))
        process.start()
        process.join()
        assert process.exitcode == 0
    (*expected, none), (*found, delivered) = results.get(), results.get()
    assert found == expected
    assert delivered > none == 0
    print(f"the same weights and the same text, {found[0]!r}, from {delivered} bytes")
