"""Checks that the parts of a loaded model belong together, before any of them is used.

Every size that a file states is compared with an array that the file really holds.
"""

import numpy as np

from fmlm.network import ACTIVATIONS, Array
from fmlm.storage import schema
from fmlm.training.fit import Fit


def check_learned(
    learned: schema.Learned, fits: list[Fit], classifier: bool, several: bool
) -> None:
    """``fits`` are those of the record."""
    inputs, targets, classes = learned["inputs"], learned["targets"], learned["classes"]
    labels = [label for fit in fits for label in fit.labels]
    _require(len(set(labels)) == len(labels) > 0 and (several or len(labels) == 1), "datasets")
    for columns in (inputs, targets):
        _require(
            columns["names"] is None or len(columns["names"]) == columns["count"], "column names"
        )
    has_labels = inputs["labels_at"] is not None
    _require(
        not has_labels or (several and 0 <= (inputs["labels_at"] or 0) < inputs["count"]), "columns"
    )
    outputs = targets["count"]
    _require(classifier == (classes is not None), "classes")
    if classes is not None:
        _require(classes.ndim == 1 and len(classes) > 1, "classes")
        outputs = len(classes) if len(classes) > 2 else 1
    for fit in fits:
        widths, activations = fit.architecture.widths, fit.architecture.activations
        _require(len(widths) == len(activations) + 2 and min(widths) > 0, "layers")
        _require((widths[0], widths[-1]) == (inputs["count"] - has_labels, outputs), "columns")
        _require(set(activations) <= set(ACTIVATIONS), "activations")
        _require(fit.loss.classifies == classifier, "losses")
        _check_network(fit)
        _check_progress(fit)
        _check_posterior(fit)


def _check_network(fit: Fit) -> None:
    architecture, links, datasets = fit.architecture, fit.links, len(fit.labels)
    for mask in (links.shared, links.own):
        _require(mask.dtype == bool and mask.shape == (datasets, architecture.size), "masks")
    _require(len(fit.inputs) == len(fit.targets) == datasets > 0, "datasets")
    _require_numbers(links.base, (architecture.size,), "fixed weights")
    _require_numbers(fit.snapshot.weights, links.places.shape, "weights")
    sized = [(scaling, architecture.outputs) for scaling in fit.targets]
    sized += [(scaling, architecture.widths[0]) for scaling in fit.inputs]
    for scaling, size in sized:
        _require_numbers(scaling.center, (size,), "centres")
        _require_numbers(scaling.scale, (size,), "scales", least=0)


def _check_progress(fit: Fit) -> None:
    snapshot, datasets = fit.snapshot, len(fit.labels)
    by_output = (datasets, fit.architecture.outputs)
    penalties, (inputs, *hidden, _) = snapshot.penalties, fit.architecture.widths
    _require((len(penalties.inputs), len(penalties.layers)) == (inputs, len(hidden)), "penalties")
    _require_numbers(penalties.all, penalties.all.shape, "penalties", least=0)
    _require_numbers(snapshot.output_weights, by_output, "output weights", least=0)
    _require_shape(snapshot.thresholds, by_output, "thresholds")
    _require(np.all(snapshot.thresholds >= 0), "thresholds")
    for curve in (snapshot.damping, snapshot.losses, snapshot.decreases, fit.validation_losses):
        _require_shape(curve, (curve.size,), "histories")
    _require_shape(snapshot.dampings, snapshot.losses.shape, "histories")
    _require(np.all(snapshot.damping > 0), "dampings")
    _require(snapshot.ceiling > 0, "penalties")
    steps = len(snapshot.losses)
    _require(fit.result.epochs == steps and 0 <= snapshot.rejected_steps < 2**30, "counts")
    _require_shape(fit.errors, (datasets,), "losses")
    _require(fit.privacy is None or len(fit.privacy) == datasets, "budgets")
    if fit.similarity is not None:
        _require_shape(fit.similarity, (datasets,), "similarities")


def _check_posterior(fit: Fit) -> None:
    if (posterior := fit.posterior) is None:
        return
    stored, own = len(fit.snapshot.weights), fit.links.own.sum(axis=1).tolist()
    shared = stored - sum(own)
    _require_numbers(posterior.penalties, (stored,), "posterior's penalties", least=0)
    _require_shape(posterior.noise, (len(own), fit.architecture.outputs), "noise levels")
    shapes = [(shared, shared), (shared, sum(own)), *((count, count) for count in own)]
    _require(posterior.form in ("primal", "dual", "kronecker") and posterior.factors, "posteriors")
    if posterior.form == "dual":
        shapes = [(posterior.factors[0].size // max(stored, 1), stored)]
    elif posterior.form == "kronecker":
        shapes = [(side, side) for shape in fit.architecture.shapes for side in shape]
    _require(len(shapes) == len(posterior.factors), "posterior's factors")
    for factor, shape in zip(posterior.factors, shapes, strict=True):
        _require_shape(factor, shape, "posterior's factors")


def _require_numbers(
    values: Array, shape: tuple[int, ...], what: str, least: float = -np.inf
) -> None:
    _require_shape(values, shape, what)
    _require(np.all(np.isfinite(values) & (values >= least)), what)


def _require_shape(values: Array, shape: tuple[int, ...], what: str) -> None:
    _require(values.dtype == np.float64 and values.shape == shape, what)


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit the rest of the model")
