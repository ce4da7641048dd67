"""PyTorch, and the loaders that give its tensors. Importing this fails where it is missing."""

import inspect
from functools import partial
from importlib.util import find_spec

import torch

import tensorferry.torch

from .side import Block, Kind, Loader, Side


class TorchSide(Side):
    """`device` is "cpu" on the simulated driver, where PyTorch cannot use CUDA."""

    name = "PyTorch"

    def __init__(self, device: str) -> None:
        self._device = device
        self._module = torch.get_device_module(device)
        self._streams = [self._module.Stream(), self._module.Stream()]

    def allocate(self, kind: Kind, size: int) -> Block:
        device = self._device if kind is Kind.DEVICE else "cpu"
        pinned = kind is Kind.PINNED and self._device != "cpu"
        tensor = torch.empty(size, dtype=torch.uint8, device=device, pin_memory=pinned)
        return Block(tensor.data_ptr(), size, tensor)

    def copy(self, dst: Block, src: Block, stream: int) -> None:
        with self._module.stream(self._streams[stream]):
            dst.handle.copy_(src.handle, non_blocking=True)

    def wait(self) -> None:
        self._module.synchronize()

    def trim(self) -> None:
        torch.cuda.empty_cache()

    def loaders(self) -> dict[str, Loader]:
        functions = {"ferry's load_file": tensorferry.torch.load_file}
        if find_spec("safetensors"):
            from safetensors.torch import load_file

            functions["safetensors"] = load_file
            if "backend" in inspect.signature(load_file).parameters:
                functions["safetensors pread"] = partial(load_file, backend="pread")
        return {
            name: Loader(partial(function, device=self._device), torch.Tensor.data_ptr)
            for name, function in functions.items()
        }
