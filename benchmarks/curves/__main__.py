"""Run as ``python -m benchmarks.curves [PART]...``."""

import os
import subprocess
import sys
import time
import warnings
from functools import cache, partial

import numpy as np
import scipy.optimize

import fmlm
from benchmarks.curves import batches, families, nist, spots
from benchmarks.curves.random_problems import peak, random_problem


def table(*rows):
    header, *body = rows
    for row in (header, ["---"] * len(header), *body):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def best_times(jobs, repeats):
    """The least time of each job. They take turns, so that a slow spell hits them alike."""
    times = np.empty((repeats, len(jobs)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[index]()
        times[repeat, index] = time.perf_counter() - start
    return times.min(axis=0)


def by_curve_fit(module, start):
    try:
        return module.curve_fit(start.model, start.x, start.y, start.p0)[0]
    except RuntimeError:
        return np.nan


def by_least_squares(module, start, **options):
    return module.least_squares(lambda p: start.model(start.x, *p) - start.y, start.p0, **options).x


def by_residuals(module, start):
    return module.least_squares(start.model, start.p0, args=(start.x, start.y)).x


def residual_function(model, n):
    from numba.np.unsafe.ndarray import to_fixed_tuple

    return lambda p, x, y: model(x, *to_fixed_tuple(p, n)) - y


def accuracy():
    starts = nist.load(os.environ["FMLM_DATA"])
    rows = []
    for module in (fmlm, scipy.optimize):
        for fit in (by_curve_fit, by_least_squares):
            digits = np.array([nist.digits(fit(module, s), s.certified) for s in starts])
            name = f"{module.__name__}.{fit.__name__[3:]}"
            rows.append([name, np.sum(digits >= 4), np.sum(digits >= 6)])
    table(["Of 54 NIST starts", "4 digits", "6 digits"], *rows)
    errors = {
        s.name: nist.digits(np.diag(fmlm.curve_fit(s.model, s.x, s.y, s.p0)[1]) ** 0.5, s.stderr)
        for s in starts
    }
    worst = sorted(errors, key=errors.get)[:3]
    table(["Least exact standard errors", "digits"], *([k, f"{errors[k]:.1f}"] for k in worst))


def random(count=1000):
    rows = []
    for bounded, spread in ((False, 0.3), (True, 0.3), (False, 0.7), (True, 0.7)):
        ratios = np.empty(count)
        for index in range(count):
            _, fun, start, bounds = random_problem(10_000 + index, bounded, spread)
            ours = fmlm.least_squares(fun, start, bounds=bounds)
            ratios[index] = ours.cost / scipy.optimize.least_squares(fun, start, bounds=bounds).cost
        shares = np.mean(ratios > 1 + 1e-6), np.mean(ratios < 1 - 1e-6)
        rows.append(["yes" if bounded else "no", spread, *(f"{share:.1%}" for share in shares)])
    table(["Bounds", "Spread of starts", "Cost above SciPy's", "Cost below"], *rows)


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def cost_reached(module, problem, **options):
    try:
        return families.cost(problem, module.curve_fit(*problem[:3], **options)[0])
    except (RuntimeError, ValueError):
        return np.inf


def starts(seeds=range(100, 130)):
    """A fit is right if its cost is within one part in 10,000 of a fit from the true values."""
    sets = {
        name: [families.problem(family, seed) for family in group for seed in seeds]
        for name, group in (("tuned on", families.TUNED), ("held out", families.HELD_OUT))
    }
    sets["NIST"] = [
        families.Problem(s.model, s.x, s.y, s.certified)
        for s in nist.load(os.environ["FMLM_DATA"])[::2]
    ]
    rows = []
    for name, problems in sets.items():
        goals = [
            min(families.cost(p, p.truth), cost_reached(fmlm, p, p0=p.truth, restarts=0))
            for p in problems
        ]
        goals = (1 + 1e-4) * np.array(goals) + [1e-20 * (p.y @ p.y) for p in problems]
        ours, times = np.transpose([timed(partial(cost_reached, fmlm, p)) for p in problems])
        theirs = [cost_reached(scipy.optimize, p) for p in problems]
        shares = (f"{np.mean(costs <= goals):.1%}" for costs in (ours, theirs))
        rows.append(
            [
                name,
                len(problems),
                *shares,
                *(f"{1e3 * t:.1f} ms" for t in np.quantile(times, [0.5, 0.95])),
            ]
        )
    table(["No start", "Fits", "fmlm", "SciPy", "Median time", "95th percentile"], *rows)


def counts(fits=20_000, curves=2000):
    data = spots.counts(fits)
    rows = []
    for name, options in (
        ('`loss="poisson"`', {"loss": "poisson"}),
        ("`sigma=√y`", {"sigma": np.sqrt(np.maximum(data, 1)), "absolute_sigma": True}),
    ):
        found = fmlm.curve_fit_many(spots.spot, spots.PIXELS, data, spots.START, **options)
        bias = (found.params.mean(axis=0) - spots.TRUTH) / np.median(found.stderr, axis=0)
        rows.append(
            [
                name,
                f"{found.success.mean():.2%}",
                *(f"{b:+.3f}" for b in bias),
                f"{found.params[:, -1].mean():.3f}",
            ]
        )
    table(
        [
            "Bias in standard errors",
            "Converged",
            "height",
            "x",
            "y",
            "width",
            "background",
            "Its mean",
        ],
        *rows,
    )
    profile, plain = spots.coverage(curves)
    table(
        ["68.3% intervals of a lifetime", "Truth below", "Inside", "Above"],
        *(
            [name, *(f"{s:.1%}" for s in shares)]
            for name, shares in (("profile", profile), ("± standard error", plain))
        ),
    )


def small():
    from numba import njit

    plain = nist.load(os.environ["FMLM_DATA"])
    compile_once = cache(njit)
    compiled = [start._replace(model=compile_once(start.model)) for start in plain]
    subtract = cache(lambda model, n: njit(residual_function(model, n)))
    residuals = [s._replace(model=subtract(s.model, s.p0.size)) for s in compiled]
    lm = partial(by_least_squares, method="lm")
    rows = []
    for name, starts, fit in (
        ("`curve_fit`, Python model", plain, by_curve_fit),
        ("`least_squares`, Python model", plain, by_least_squares),
        ('`least_squares(method="lm")`, Python model', plain, lm),
        ("`curve_fit`, compiled model", compiled, by_curve_fit),
        ("`least_squares`, compiled residuals", residuals, by_residuals),
    ):
        times = []
        for start in starts:
            jobs = [partial(fit, module, start) for module in (fmlm, scipy.optimize)]
            if all(nist.digits(job(), start.certified) >= 4 for job in jobs):
                times.append(best_times(jobs, 15 if fit is by_curve_fit else 3))
        ours, theirs = 1e6 * np.exp(np.log(times).mean(axis=0))
        rows.append(
            [name, len(times), f"{ours:.0f} µs", f"{theirs:.0f} µs", f"{theirs / ours:.1f}"]
        )
    table(["NIST, geometric mean", "Starts both solve", "fmlm", "SciPy", "Ratio"], *rows)


def large(m=20_000, n=200):
    rng = np.random.default_rng(0)
    a = rng.standard_normal((m, n)) / np.sqrt(n)
    y = np.tanh(a @ rng.standard_normal(n)) + 0.01 * rng.standard_normal(m)
    problem = (
        lambda b: np.tanh(a @ b) - y,
        np.zeros(n),
        lambda b: (1 - np.tanh(a @ b) ** 2)[:, None] * a,
    )
    jobs = {
        "fmlm": partial(fmlm.least_squares, *problem),
        "SciPy, trf": partial(scipy.optimize.least_squares, *problem),
        "SciPy, dogbox": partial(scipy.optimize.least_squares, *problem, method="dogbox"),
        "SciPy, lm": partial(scipy.optimize.least_squares, *problem, method="lm"),
    }
    results = [job() for job in jobs.values()]
    times = best_times(list(jobs.values()), 3)
    table(
        [f"tanh(A·b) − y, {m:,} by {n}", "Time", "Ratio", "Jacobians", "Cost"],
        *(
            [name, f"{seconds:.3f} s", f"{seconds / times[0]:.1f}", r.njev, f"{r.cost:.10f}"]
            for name, seconds, r in zip(jobs, times, results, strict=True)
        ),
    )


def many(count=30_000):
    from numba import njit

    rng = np.random.default_rng(0)
    x = np.linspace(-5, 5, 64)
    true = rng.uniform([1, -1, 0.7], [3, 1, 1.5], (count, 3))
    y = peak(x, *true.T[..., None]) + 0.05 * rng.standard_normal((count, x.size))
    start = np.array([2.0, 0.0, 1.0])
    rows = []
    for name, model, fits, threads in (
        ("compiled, 2 threads", njit(peak), count, 2),
        ("traced, 2 threads", peak, count, 2),
        (
            "not traceable, 1 thread",
            lambda x, a, m, s: peak(x, a, m, np.float64(s)),
            count // 10,
            1,
        ),
    ):
        ours = partial(fmlm.curve_fit_many, model, x, y[:fits], start, n_jobs=threads)
        result = ours()
        fast = best_times([ours], 3)[0]
        began = time.perf_counter()
        params = [scipy.optimize.curve_fit(model, x, row, start)[0] for row in y[:fits]]
        slow = time.perf_counter() - began
        agree = np.isclose(np.abs(params), np.abs(result.params), atol=1e-4).all(axis=1)
        times = f"{fast:.3f} s", f"{slow:.2f} s", f"{slow / fast:.1f}"
        rows.append([name, f"{fits:,}", *times, f"{np.mean(agree & result.success):.2%}"])
    table(["Gaussian peaks of 64 points", "Fits", "fmlm", "SciPy loop", "Ratio", "Agree"], *rows)


def traced():
    rows, ratios = [], []
    for name, (model, x, truth) in batches.MODELS.items():
        y, start = batches.data(name)
        ours = partial(fmlm.curve_fit_many, model, x, y, start, n_jobs=1)
        result = ours()
        few = y[: len(y) // 25]
        loop = partial(
            lambda *problem: [
                scipy.optimize.curve_fit(*problem[:2], row, problem[3]) for row in problem[2]
            ],
            model,
            x,
            few,
            start,
        )
        fast, both, slow = best_times([ours, partial(ours, n_jobs=2), loop], 2) / [
            len(y),
            len(y),
            len(few),
        ]
        ratios.append(slow / fast)
        assert result.path.startswith("traced") and result.success.all()
        rows.append(
            [
                name,
                len(x),
                len(truth),
                f"{1e6 * fast:.1f} µs",
                f"{1e6 * slow:.0f} µs",
                f"{slow / fast:.0f}",
                f"{fast / both:.2f}",
            ]
        )
    table(
        ["Model", "Points", "Parameters", "fmlm", "SciPy loop", "Ratio", "Gain from two threads"],
        *rows,
    )
    print(f"Geometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.1f}\n")


def first():
    script = (
        "import numpy as np; from {} import curve_fit; x = np.linspace(0, 4, 50); "
        "curve_fit(lambda x, a, b: a * np.exp(-b * x), x, np.exp(-x / 2) + 0.01 * np.sin(9 * x))"
    )
    names = ("fmlm", "scipy.optimize")
    jobs = [
        partial(subprocess.run, [sys.executable, "-c", script.format(name)], check=True)
        for name in names
    ]
    times = (f"{1e3 * seconds:.0f} ms" for seconds in best_times(jobs, 5))
    table(["A new process", *names], ["imports and one `curve_fit`", *times])


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # models overflow on the way, for both solvers
    parts = {
        part.__name__: part
        for part in (accuracy, random, starts, counts, small, large, many, traced, first)
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
