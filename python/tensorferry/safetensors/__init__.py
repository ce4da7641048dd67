"""A replacement for the `safetensors` package, with its names, results and exception types.

`tensorferry.patch()` puts it under libraries that import the real one.
"""

from tensorferry.safetensors._errors import SafetensorError
from tensorferry.safetensors._open import deserialize, safe_open
from tensorferry.safetensors._stats import Stats, stats
from tensorferry.safetensors._write import TensorSpec, serialize, serialize_file

__all__ = [
    "SafetensorError",
    "Stats",
    "TensorSpec",
    "deserialize",
    "safe_open",
    "serialize",
    "serialize_file",
    "stats",
]

__version__ = "0.8.0"  # The version of safetensors whose interface this follows.
