"""The parts are ``race THREADS [CASE ...]``, with cases such as ``pol:64-64``, and ``growth``."""

import sys
from itertools import product

import numpy as np

from benchmarks.engines import header, row
from benchmarks.large import TABLES, ours
from benchmarks.large.growth import prepare
from benchmarks.networks.memory import in_fresh_process
from benchmarks.networks.pages import duration, geometric_mean, times

SECONDS = 20
TRIAL_SECONDS = 2  # for choosing among Adam's settings, and for each run of the other peers


def time_to(target, points):
    return next((seconds for seconds, error in points if error <= target), np.inf)


def race(threads, *cases):
    from benchmarks.large.peers import SETTINGS, trace

    header("Table", "Units", "Adam's error", "fmlm's time", "Sooner", "Best other peer", "Sooner")
    ratios = []
    for case in cases or map(":".join, product(TABLES, ("64-64", "256-256-256"))):
        name, _, units = case.partition(":")
        run = name, tuple(map(int, units.split("-"))), int(threads)
        ranked = sorted(
            SETTINGS["Adam"], key=lambda s: trace("Adam", *run, TRIAL_SECONDS, *s)[-1][1]
        )
        # A longer run often wants a lower rate than the short trials do.
        rate, batch = ranked[0]
        target = min(trace("Adam", *run, SECONDS, each, batch)[-1][1] for each in (rate, rate / 3))
        others = {
            peer: min(trace(peer, *run, TRIAL_SECONDS, *each)[-1][1] for each in SETTINGS[peer])
            for peer in ("Muon", "SOAP", "L-BFGS")
        }
        best = min(others, key=others.get)
        points = ours.trace(*run, SECONDS / 2, min(target, others[best]))
        seconds = time_to(target, points)
        ratios.append([SECONDS / seconds, TRIAL_SECONDS / time_to(others[best], points)])
        shown = [times(ratio) if ratio else "not reached" for ratio in ratios[-1]]
        row(
            name,
            units,
            target,
            duration(seconds) if seconds < np.inf else "",
            shown[0],
            best,
            shown[1],
        )
    means = [times(geometric_mean(filter(None, column))) for column in zip(*ratios, strict=True)]
    row("**geometric mean of those reached**", "", "", "", means[0], "", means[1])


def growth(threads=1):
    header("Weights", "Rows", "An epoch", "Peak", "R² on new rows", "After")
    for width, rows, seconds in [(305, 10**5, 4), (305, 10**6, 4), (990, 10**6, 15)]:
        found = in_fresh_process(prepare, width, rows, seconds, int(threads))
        sizes = f"{found['weights']:,}", f"{rows:,}"
        peak = f"{found['mebibytes']:.0f} MiB"
        row(*sizes, duration(found["epoch"]), peak, found["score"], duration(found["seconds"]))


if __name__ == "__main__":
    {"race": race, "growth": growth}[sys.argv[1]](*sys.argv[2:])
