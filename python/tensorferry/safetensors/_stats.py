from dataclasses import dataclass, replace


@dataclass(slots=True)
class Stats:
    files: int = 0  # That were opened.
    bytes: int = 0  # Of the tensors that were handed out.


totals = Stats()


def stats() -> Stats:
    """What this process has read through the replacement so far."""
    return replace(totals)
