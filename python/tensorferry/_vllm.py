"""`--load-format tensorferry`. vLLM finds `register` through an entry point of this package."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

from tensorferry._patch import patch


def register() -> None:
    """vLLM calls this in each of its processes, whatever the load format, so it never raises."""
    try:
        from vllm.model_executor.model_loader import register_model_loader
        from vllm.model_executor.model_loader.default_loader import DefaultModelLoader

        default_weights = DefaultModelLoader._get_weights_iterator
    except (ImportError, AttributeError) as error:
        warnings.warn(
            f"this version of vLLM is not known, so it has no load format tensorferry: {error}",
            stacklevel=2,
        )
        return

    class TensorFerryLoader(DefaultModelLoader):  # type: ignore[misc]
        """vLLM still chooses the files and the tensors, and we read them."""

        def __init__(self, load_config: Any) -> None:
            as_default = copy.copy(load_config)
            as_default.load_format = "auto"  # vLLM's loader finds no files for another format.
            super().__init__(as_default)

        def _get_weights_iterator(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Any]]:
            return _patched(default_weights(self, *args, **kwargs))

    register_model_loader("tensorferry")(TensorFerryLoader)


def _patched(weights: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    with patch():
        yield from weights
