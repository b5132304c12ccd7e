"""One run of the experiment, kept in a folder."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic

from fmlm import fedopt
from fmlm.experiments.emnist import history
from fmlm.experiments.emnist.cnn import Cnn
from fmlm.experiments.emnist.data import Emnist
from fmlm.fedopt.pytorch.replica import CUDA_STREAMS

# The server's optimiser and the clients' rate, as published.
_OPTIMIZERS: dict[str, tuple[fedopt.FedAvg | fedopt.FedAdam, float]] = {
    "fedavg": (fedopt.FedAvg(rate=1.0), 0.1),
    "fedadam": (fedopt.FedAdam(rate=0.003, beta1=0.9, beta2=0.999, tau=1e-4), 0.03),
}
_SECONDS_BETWEEN_WRITES = 2.0


@dataclass(frozen=True)
class Settings:
    """What must stay the same for a run to resume."""

    optimizer: str
    epochs: int
    controller: str
    width: float
    eval_size: int
    eval_every: int
    seed: int
    poisson_rate: float | None = None

    def local_epochs(self) -> int | fedopt.PoissonEpochs:
        if self.controller == "poisson":
            return fedopt.PoissonEpochs(self.epochs, self.poisson_rate)
        if self.poisson_rate is not None:
            raise ValueError("a Poisson rate needs the poisson controller")
        return self.epochs


def default_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def train(
    data: Emnist,
    settings: Settings,
    rounds: int,
    folder: Path,
    *,
    device: str = "cpu",
    n_jobs: int | None = None,
    on_round: Callable[[fedopt.Round], None] = lambda record: None,
) -> fedopt.Result:
    """Bring the run in ``folder`` to round ``rounds``, and its ``history.csv`` with it."""
    checkpoint = folder / "checkpoint"
    if (released := folder / "checkpoint.npz").exists():  # its name in format 1
        released.replace(checkpoint)
    if (folder / history.NAME).exists() and not checkpoint.exists():
        raise ValueError(f"{folder} has a {history.NAME} but no {checkpoint.name} to resume from")
    server, client_rate = _OPTIMIZERS[settings.optimizer]
    latest: fedopt.Result | None = None
    written_at = monotonic()

    def watch(result: fedopt.Result) -> None:
        nonlocal latest, written_at
        latest = result
        if monotonic() - written_at > _SECONDS_BETWEEN_WRITES:
            history.write(folder, result.history)
            written_at = monotonic()
        on_round(result.history[-1])

    try:
        latest = fedopt.run(
            fedopt.TorchModel(Cnn(settings.width, settings.seed), device=device, cuda_graphs=True),
            data.train,
            rounds=rounds,
            server=server,
            epochs=settings.local_epochs(),
            client_rate=client_rate,
            batch_size=20,
            clients_per_round=10,
            validation=data.test.sample(settings.eval_size) if settings.eval_size else None,
            validate_every=settings.eval_every,
            seed=settings.seed,
            checkpoint=checkpoint,
            context=asdict(settings) | {"the checksum of the data": data.checksum},
            n_jobs=n_jobs or (None if device == "cpu" else CUDA_STREAMS),
            callback=watch,
        )
        return latest
    finally:
        if latest:
            history.write(folder, latest.history)
