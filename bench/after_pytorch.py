"""Times copies from Python just after PyTorch has used every core, as they run in real programs.

`series.py` runs this in each build of PyTorch, and reads one line of JSON for each copy.
"""

import argparse
import json
import time

import torch

import tensorferry as ferry
from bench import cases, transfers
from bench.measure import OURS, Outcome, take_turns
from bench.transfers import Copy


def _measure(copy: Copy, pause: float, peers: list[str], turns: int) -> Outcome | None:
    """None if none of the peers has the copy's dtypes."""
    dst, src = copy.tensors()
    timers = transfers.copy_timers(dst, src)
    transfers.check_results(dst, timers)
    chosen = {name: timer for name, timer in timers.items() if name in (OURS, *peers)}
    if len(chosen) == 1:
        return None
    activations = torch.zeros(ferry.worker_threads() << 16)  # Enough for PyTorch to share it.

    def run_pytorch() -> None:
        activations.neg_()
        if pause:
            time.sleep(pause)

    return Outcome.of(take_turns(chosen, turns, before_each=run_pytorch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", choices=cases.BY_NAME)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--turns", type=int, required=True)
    parser.add_argument("--pause", type=float, required=True, help="seconds after PyTorch")
    parser.add_argument("--peers", nargs="+", required=True)
    options = parser.parse_args()

    torch.set_num_threads(ferry.worker_threads())
    for copy in cases.BY_NAME[options.cases](options.seed):
        if outcome := _measure(copy, options.pause, options.peers, options.turns):
            timings = [(timing.name, timing.samples) for timing in (outcome.ours, outcome.peer)]
            print(json.dumps({"name": str(copy), "timings": timings}), flush=True)


if __name__ == "__main__":
    main()
