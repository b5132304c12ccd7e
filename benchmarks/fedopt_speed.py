"""Images a second in whole rounds of federated EMNIST: fmlm, a bare loop and Flower's simulation.

    FMLM_DATA=... python -m benchmarks.fedopt_speed [--width 1] [--rounds 8] [--flower]

All train the same channels-last CNN for one epoch in batches of 20, on the same writers. Start-up
and the first rounds are not timed. --flower needs flwr[simulation].
"""

import argparse
import os
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from fmlm import fedopt
from fmlm._threads import thread_count
from fmlm.experiments.emnist.cnn import Cnn
from fmlm.experiments.emnist.data import Writers, read

WARM_UP = 2
COHORT = 10


def local_epoch(cnn, images, labels):
    optimizer = torch.optim.SGD(cnn.parameters(), lr=0.1)
    images, labels = torch.from_numpy(images), torch.from_numpy(labels)
    for rows in torch.randperm(len(labels)).split(20):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(cnn(images[rows]), labels[rows]).backward()
        optimizer.step()


def time_fmlm(writers, width, rounds, folder):
    """Return the time at the end of each round, and each round's writers."""
    ends, cohorts, seen = [], [], []

    def note(_):
        ends.append(perf_counter())
        cohorts.append(seen[-COHORT:])

    fedopt.run(
        fedopt.TorchModel(Cnn(width)),
        Writers(writers.counts, lambda name: seen.append(name) or writers[name]),
        rounds=rounds,
        checkpoint=folder / "checkpoint",
        callback=note,
    )
    return ends, cohorts


def time_bare_loop(cohorts, width):
    """No federation at all: one thread trains on rows that are ready in memory."""
    torch.set_num_threads(1)
    cnn, ends = Cnn(width), []
    for cohort in cohorts:
        local_epoch(cnn, *map(np.concatenate, zip(*cohort, strict=True)))
        ends.append(perf_counter())
    return ends


def time_flower(cohorts, width, folder):
    """Flower's FedAvg with a one-thread actor a core, and only as many nodes as a round has."""
    os.environ.update(
        FLWR_HOME=str(folder),
        FLWR_TELEMETRY_ENABLED="0",
        FLWR_DISABLE_UPDATE_CHECK="1",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, this keeps Ray on loopback
        # The same relief from glibc's page faults that TorchModel gives this process.
        MALLOC_MMAP_THRESHOLD_=str(2**25),
        MALLOC_TRIM_THRESHOLD_=str(2**26),
    )
    from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation
    from ray._private.node import Node

    # Ray's dashboard process calls cloud metadata addresses even when usage reports are off.
    Node.start_api_server = lambda *_, **__: None

    for number, cohort in enumerate(cohorts, 1):
        for node, (images, labels) in enumerate(cohort):
            np.savez(folder / f"{number}-{node}.npz", images=images, labels=labels)
    client, server, ends = ClientApp(), ServerApp(), []

    @client.train()
    def train(message, context):
        torch.set_num_threads(1)
        if not hasattr(Cnn, "kept"):  # one module for the life of an actor
            Cnn.kept = Cnn(width)
        Cnn.kept.load_state_dict(message.content["arrays"].to_torch_state_dict())
        number, node = (
            message.content["config"]["server-round"],
            context.node_config["partition-id"],
        )
        with np.load(folder / f"{number}-{node}.npz") as rows:
            images, labels = rows["images"], rows["labels"]
        local_epoch(Cnn.kept, images, labels)
        metrics = MetricRecord({"num-examples": len(labels)})
        content = RecordDict({"arrays": ArrayRecord(Cnn.kept.state_dict()), "metrics": metrics})
        return Message(content, reply_to=message)

    class Timed(FedAvg):
        def aggregate_train(self, server_round, replies):
            if sum(reply.has_content() for reply in replies) != COHORT:
                raise RuntimeError("a Flower client failed")
            result = super().aggregate_train(server_round, replies)
            ends.append(perf_counter())
            return result

    @server.main()
    def main(grid, context):
        strategy = Timed(fraction_evaluate=0, min_train_nodes=COHORT, min_available_nodes=COHORT)
        strategy.start(grid, ArrayRecord(Cnn(width).state_dict()), len(cohorts))

    resources = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": thread_count(None)},
    }
    run_simulation(server, client, COHORT, backend_config=resources)
    return ends


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--flower", action="store_true")
    options = parser.parse_args()
    writers = read(Path(os.environ["FMLM_DATA"], "femnist")).train

    with tempfile.TemporaryDirectory() as folder:
        ours, names = time_fmlm(writers, options.width, WARM_UP + options.rounds, Path(folder))
        cohorts = [[writers[name] for name in cohort] for cohort in names]
        ends = {"fmlm": ours, "bare loop, one thread": time_bare_loop(cohorts, options.width)}
        if options.flower:
            ends["Flower's simulation"] = time_flower(cohorts, options.width, Path(folder))

    images = sum(len(labels) for cohort in cohorts[WARM_UP:] for _, labels in cohort)
    rates = {name: images / (times[-1] - times[WARM_UP - 1]) for name, times in ends.items()}
    print(f"| Width {options.width:g} | Images a second | fmlm's ratio |\n| --- | --- | --- |")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rates['fmlm'] / rate:.2f} |")


if __name__ == "__main__":
    main()
