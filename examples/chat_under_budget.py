"""Answers a question with SmolLM2-135M-Instruct, holding at most a third of its weights."""

import sys

import transformers

from tensorferry.torch import from_pretrained, pager_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MIB = 1 << 20


def main(question: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = from_pretrained(transformers.AutoModelForCausalLM, MODEL, device_budget="85MiB")

    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(**prompt, max_new_tokens=24, do_sample=False)
    print(tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True))

    size = sum(parameter.nbytes for parameter in model.parameters())
    peak = pager_of(model).stats().peak_device_bytes
    print(f"At most {peak // MIB} MiB of its {size // MIB} MiB of weights were in memory.")


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "What is the capital of France?")
