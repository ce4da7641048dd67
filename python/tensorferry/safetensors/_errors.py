from importlib.util import find_spec
from typing import TYPE_CHECKING

# Handlers that were written for the real package must catch what this one raises.
if TYPE_CHECKING or not find_spec("safetensors"):

    class SafetensorError(Exception):
        """A file is not valid, or an argument does not fit it."""

else:
    from safetensors import SafetensorError

__all__ = ["SafetensorError"]
