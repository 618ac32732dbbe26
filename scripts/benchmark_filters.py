"""Time the online filters against each other, and against padasip's unconstrained LMS.

    pip install padasip && python scripts/benchmark_filters.py

Every figure is the best of several runs on one thread, through the public call, checks included.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from padasip.filters import FilterLMS
from threadpoolctl import threadpool_limits

from unmix.adaptive import Filter, NonNegativeLMS, ProjectedLMS, SimplexLMS

INPUT_VALUES = 2_000_000
PEER_SAMPLES = 2000


def sparse_stream(taps: int) -> tuple[np.ndarray, np.ndarray]:
    """White inputs, and the noisy output of a system with eight weights that are not zero."""
    rng = np.random.default_rng(0)
    system = rng.permutation(np.r_[rng.dirichlet(np.ones(8)), np.zeros(taps - 8)])
    inputs = rng.normal(size=(INPUT_VALUES // taps, taps))
    return inputs, inputs @ system + 0.1 * rng.normal(size=len(inputs))


def race(contenders: dict[str, Callable[[], int]], repeats: int) -> dict[str, float]:
    """Nanoseconds per sample, of calls that return their count. Taking turns shares out any other load."""
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(repeats + 1):  # The first turn may compile.
        for name, contender in contenders.items():
            began = time.perf_counter_ns()
            samples = contender()
            best[name] = min(best[name], (time.perf_counter_ns() - began) / samples)
    return best


def time_chunks(taps: int, repeats: int) -> dict[str, float]:
    inputs, desired = sparse_stream(taps)
    additive_step = 0.5 / taps  # An additive filter diverges unless its step shrinks with the taps.

    def ours(kind: type[Filter], step: float) -> Callable[[], int]:
        return lambda: len(kind(taps, step).update(inputs, desired))

    def peer() -> int:
        return len(FilterLMS(taps, mu=additive_step).run(desired[:PEER_SAMPLES], inputs[:PEER_SAMPLES])[0])

    contenders = {
        "SimplexLMS": ours(SimplexLMS, 0.1),
        "NonNegativeLMS": ours(NonNegativeLMS, 0.1),
        "ProjectedLMS": ours(ProjectedLMS, additive_step),
        "padasip": peer,
    }
    return race(contenders, repeats)


def time_single_samples(taps: int, repeats: int) -> dict[str, float]:
    samples = list(zip(*(values[:PEER_SAMPLES] for values in sparse_stream(taps)), strict=True))
    ours, peer = SimplexLMS(taps, 0.1), FilterLMS(taps, mu=0.5 / taps)
    contenders = {
        "SimplexLMS": lambda: len([ours.update(x, y) for x, y in samples]),
        "padasip": lambda: len([peer.adapt(y, x) for x, y in samples]),
    }
    return race(contenders, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=15, help="runs to take the best of (default 15)")
    repeats = parser.parse_args().repeats

    print("Nanoseconds per sample, in chunks (and as a multiple of SimplexLMS)\n")
    print("| Taps | SimplexLMS | NonNegativeLMS | ProjectedLMS | padasip LMS |\n|---|---|---|---|---|")
    for taps in (10, 100, 1000):
        ours, *others = time_chunks(taps, repeats).values()
        cells = [f"{taps:,}", f"{ours:,.0f}", *(f"{other:,.0f} ({other / ours:.1f}×)" for other in others)]
        print(f"| {' | '.join(cells)} |")

    ours, peer = time_single_samples(10, repeats).values()
    print(f"\nOne sample a call, at 10 taps: SimplexLMS {ours:,.0f}, padasip {peer:,.0f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
