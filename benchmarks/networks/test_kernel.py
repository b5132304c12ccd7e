"""The curvature kernel's rate against the machine's float32 matrix product."""

import numpy as np
import pytest

from benchmarks import data
from benchmarks.networks.pages import figures
from fmlm import PartialPooling, RandomMasks, _core
from fmlm.network import Architecture
from fmlm.network.loss import SQUARED_ERROR
from fmlm.training.datasets import Dataset, LocalSites
from fmlm.training.starts import fresh
from fmlm.training.summary import Inquiry
from fmlm.training.task import Options

CASES = {
    "21-40-1": (21, 40, 1),
    "21-40-7": (21, 40, 7),
    "9-50-1": (9, 50, 1),
    "100-11-1": (100, 11, 1),
    "5-25-25-1": (5, 25, 25, 1),
    "7-23-19-13-1": (7, 23, 19, 13, 1),
    "gas_turbine, 9-30-2, pooling": (9, 30, 2),
    "gas_turbine, 9-30-2, masks": (9, 30, 2),
    "gas_turbine, 9-300-2, masks": (9, 300, 2),
}


def gas_turbine():
    frame = data.read("multisite/gas_turbine.csv")
    years = [year.to_numpy(float)[:, 1:] for _, year in frame.groupby("year")]
    return [Dataset(values[:, :-2], values[:, -2:]) for values in years]


@pytest.mark.parametrize("threads", [1, 2], indirect=True)
@pytest.mark.parametrize("case", ["matrix product", *CASES])
def test_rate(benchmark, case, threads):
    if case == "matrix product":
        matrix = np.random.default_rng(0).random((3000, 3000), np.float32)
        benchmark.extra_info["flops"] = 2 * 3000**3
        benchmark.pedantic(lambda: matrix @ matrix, rounds=5, warmup_rounds=1)
        return
    widths = CASES[case]
    datasets = (
        gas_turbine()
        if "gas" in case
        else [Dataset(*data.generated(40_000, widths[0], widths[-1]))]
    )
    sites = LocalSites(range(len(datasets)), datasets, Inquiry(SQUARED_ERROR, False, False))
    task, start = fresh(
        Architecture(widths, ("tanh",) * (len(widths) - 2)),
        SQUARED_ERROR,
        RandomMasks() if "masks" in case else PartialPooling(),
        sites.labels,
        sites.summarize(),
        Options(0, 0, 0, 0, 0, exact=True),
        np.random.default_rng(0),
    )
    request = _core.Request(task.sharing.networks(start.weights), start.terms)
    with _core.Team(threads) as team:
        connection = sites.connect(task, team)
        benchmark.extra_info["kernel"] = connection.plan(0)[0]
        benchmark.extra_info["flops"] = sum(
            2 * connection.plan(d)[1] * len(rows) for d, rows in enumerate(datasets)
        )
        benchmark.pedantic(connection.curvature, (request,), rounds=7, warmup_rounds=1)


def report(records):
    records["rate"] = records.flops / records.seconds / 1e9
    runs = records.set_index(["case", "threads"]).fillna("")
    table = [["Case", "Kernel", "GFLOP/s, 1 thread", "share", "GFLOP/s, 2 threads", "share"]]
    for case in ["matrix product", *CASES]:
        table.append([case, runs.kernel[case, 1]])
        for threads in (1, 2):
            rate = runs.rate[case, threads]
            table[-1] += [figures(rate), f"{rate / runs.rate['matrix product', threads]:.0%}"]
    yield "kernel", table
