"""A fit and its parts, to and from their records."""

from collections.abc import Sequence
from typing import Any

from fmlm import _core
from fmlm.network import LOSSES, Architecture, Scaling
from fmlm.sharing import Links
from fmlm.storage import schema
from fmlm.training.fit import Fit
from fmlm.training.posterior import Posterior
from fmlm.training.progress import Result, Snapshot, Spending


def record(kind: type, source: object, **others: Any) -> Any:
    """A record of the schema, from the attributes that have its fields' names, and ``others``."""
    return {
        name: others[name] if name in others else getattr(source, name)
        for name in kind.__annotations__
    }


def fit_record(fit: Fit) -> schema.Fit:
    return record(
        schema.Fit,
        fit,
        widths=list(fit.architecture.widths),
        activations=list(fit.architecture.activations),
        loss=fit.loss.name,
        links=links_record(fit.links),
        inputs=scalings_record(fit.inputs),
        targets=scalings_record(fit.targets),
        snapshot=snapshot_record(fit.snapshot),
        result=record(schema.Result, fit.result),
        posterior=fit.posterior and record(schema.Posterior, fit.posterior),
        privacy=fit.privacy and [record(schema.Spending, each) for each in fit.privacy],
    )


def read_fit(saved: schema.Fit) -> Fit:
    return Fit(
        saved["labels"],
        Architecture(tuple(saved["widths"]), tuple(saved["activations"])),
        LOSSES[saved["loss"]],
        read_links(saved["links"]),
        read_scalings(saved["inputs"]),
        read_scalings(saved["targets"]),
        read_snapshot(saved["snapshot"]),
        Result(**saved["result"]),
        saved["errors"],
        saved["effective_weights"],
        saved["similarity"],
        saved["validation_losses"],
        None if saved["posterior"] is None else Posterior(**saved["posterior"]),
        None if saved["privacy"] is None else [Spending(**each) for each in saved["privacy"]],
    )


def scalings_record(scalings: Sequence[Scaling]) -> list[schema.Scaling]:
    return [record(schema.Scaling, scaling) for scaling in scalings]


def read_scalings(saved: list[schema.Scaling]) -> list[Scaling]:
    return [Scaling(**scaling) for scaling in saved]


def links_record(links: Links) -> schema.Links:
    return record(schema.Links, links)


def read_links(saved: schema.Links) -> Links:
    return Links(**saved)


def snapshot_record(snapshot: Snapshot) -> schema.Snapshot:
    return record(schema.Snapshot, snapshot, penalties=record(schema.Penalties, snapshot.penalties))


def read_snapshot(saved: schema.Snapshot) -> Snapshot:
    fields: dict[str, Any] = {**saved, "penalties": _core.ByGroup(**saved["penalties"])}
    return Snapshot(**fields)
