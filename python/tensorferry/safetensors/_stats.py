from dataclasses import dataclass, replace


@dataclass(slots=True)
class Stats:
    """Counts the files that were opened, and the bytes of the tensors that were returned."""

    files: int = 0
    bytes: int = 0


totals = Stats()


def stats() -> Stats:
    """Returns what this process has read through `tensorferry.safetensors` so far."""
    return replace(totals)
