"""Pictures of fitted models. Each function draws on ``ax``, or on new axes, and returns them."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from fmlm._dask import together
from fmlm._extras import needs_extra
from fmlm.optimize import FittedCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    # Each function imports these itself, so that a curve's picture needs no scikit-learn.
    from fmlm.estimators import LMClassifier, LMRegressor, MultiDatasetRegressor

    Model = LMRegressor | LMClassifier | MultiDatasetRegressor

__all__ = ["curve", "fit", "history", "sharing"]

_MOST_POINTS = 20_000
_MOST_LABELS = 45


def curve(fit: FittedCurve, coverage: float = 0.9, ax: "Axes | None" = None) -> "Axes":
    """Plot the data and the fitted curve with its two bands, and the residuals in a panel below.

    With several independent variables, the points are drawn in their order.
    """
    if not isinstance(fit, FittedCurve):
        raise TypeError(f"plot.curve needs the result of Curve.fit, got {type(fit).__name__}")
    y, residuals = np.atleast_1d(fit.y), np.atleast_1d(fit.residuals)
    numeric = getattr(fit.x, "shape", None) == y.shape and np.asarray(fit.x).dtype.kind == "f"
    x = np.asarray(fit.x) if numeric else np.arange(len(y))
    grid, at = _smooth_grid(fit, x) if numeric else (x, fit.x)
    order = np.argsort(grid)
    values = fit.predict(at)
    bands = {
        kind: fit.predict_interval(at, coverage, kind) for kind in ("prediction", "confidence")
    }

    ax, shown = _axes(ax), slice(None, None, len(y) // _MOST_POINTS + 1)
    below = _panel_below(ax)
    sigma = fit.sigma
    if sigma is not None:
        sigma = np.sqrt(np.diag(sigma)) if sigma.shape == y.shape * 2 else sigma.ravel()
    parts: dict[str, Any] = {"": np.real}
    if np.iscomplexobj(y):
        parts = {", real": np.real, ", imaginary": np.imag}
    for number, (name, part) in enumerate(parts.items()):
        color, errors = f"C{number}", None
        if sigma is not None:
            errors = np.abs(
                np.broadcast_to(part(sigma) if np.iscomplexobj(sigma) else sigma, y.shape)
            )[shown]
        style: dict[str, Any] = {"fmt": ".", "color": color, "elinewidth": 0.5, "alpha": 0.7}
        ax.errorbar(x[shown], part(y)[shown], errors, label=f"data{name}", **style)
        ax.plot(grid[order], part(values)[order], color="black", label=None if number else "fit")
        for (kind, edges), alpha in zip(bands.items(), (0.12, 0.35), strict=True):
            low, high = (part(edge)[order] for edge in edges)
            label = None if number else f"{100 * coverage:g}% {kind} band"
            ax.fill_between(grid[order], low, high, color=color, alpha=alpha, lw=0, label=label)
        below.errorbar(x[shown], part(residuals)[shown], errors, **style)
    below.axhline(0, color="black", linewidth=0.8)
    below.set(xlabel="x" if numeric else "point", ylabel="residual")
    ax.tick_params(labelbottom=False)
    ax.set_ylabel("y")
    ax.legend()
    return ax


def _panel_below(ax: "Axes") -> "Axes":
    if (place := ax.get_subplotspec()) is None:
        return ax.inset_axes((0, -0.36, 1, 0.3), sharex=ax)
    places = place.subgridspec(2, 1, height_ratios=(3, 1))
    ax.set_subplotspec(places[0])
    return ax.figure.add_subplot(places[1], sharex=ax)


def _smooth_grid(fit: FittedCurve, x: Any) -> tuple[Any, Any]:
    """More points than the data have, unless the model works only at those; twice, as drawn and as
    given to the model."""
    grid = np.concatenate([x, np.linspace(x.min(), x.max(), 400)])
    with suppress(Exception):
        values = fit.predict(grid)
        if values.shape == grid.shape and np.allclose(
            values[: len(x)], fit.predict(fit.x), 1e-6, 0
        ):
            return grid, grid
    return x, fit.x


def history(model: "Model", ax: "Axes | None" = None) -> "Axes":
    """Plot the training loss at each epoch, and the validation loss if there is one."""
    model, _ = _unwrapped(model)
    epochs = np.arange(1, model.n_iter_ + 1)
    ax = _axes(ax)
    ax.semilogy(epochs, model.loss_curve_, label="training")
    if validation := model.validation_curve_:
        epochs = epochs[-len(validation) :]
        ax.semilogy(epochs, validation, label="validation")
        ax.axvline(epochs[np.argmin(validation)], color="gray", linestyle="--", label="best")
    loss = model._state.fits[-1].loss.title
    ax.set(xlabel="epoch", ylabel=loss, title=f"Stopped: {model.result_.reason}")
    ax.locator_params("x", integer=True)
    ax.legend()
    return ax


def fit(model: "Model", X: Any, y: Any, dataset: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Plot predictions against targets or, for a classifier, the confusion matrix.

    ``dataset`` is as in `MultiDatasetRegressor.predict`. Of very many rows an even sample is drawn.
    """
    from sklearn.metrics import ConfusionMatrixDisplay, confusion_matrix
    from sklearn.utils.multiclass import unique_labels

    from fmlm.estimators import LMClassifier, LMRegressor

    X, y, dataset = together(X, y, dataset)
    model, X = _unwrapped(model, X)
    if isinstance(model, LMClassifier):
        labels = model.predict(X)
        classes = unique_labels(y, model.classes_)
        counts = confusion_matrix(y, labels, labels=classes)
        display = ConfusionMatrixDisplay(counts, display_labels=list(map(_text, classes)))
        return display.plot(ax=_axes(ax)).ax_
    predicted = np.asarray(
        model.predict(X) if isinstance(model, LMRegressor) else model.predict(X, dataset)
    )
    targets, columns = model._read_targets(y, len(predicted), model._state.targets)
    ax, step = _axes(ax), len(targets) // _MOST_POINTS + 1
    names = columns.names or [f"output {number}" for number in range(columns.count)]
    for name, target, values in zip(
        names, targets.T, predicted.reshape(targets.shape).T, strict=True
    ):
        error = np.sqrt(np.mean((target - values) ** 2))
        ax.scatter(
            target[::step],
            values[::step],
            s=8,
            alpha=0.5,
            label=f" {_text(name)}: RMSE {error:.3g}",
        )
    ax.axline((targets.mean(),) * 2, slope=1, color="gray", linestyle="--")
    ax.set(xlabel="target", ylabel="prediction")
    ax.legend()
    return ax


def sharing(model: "MultiDatasetRegressor", ax: "Axes | None" = None) -> "Axes":
    """Show how alike the datasets are or, under masks, which weights each one uses."""
    from fmlm.estimators import MultiDatasetRegressor

    model, _ = _unwrapped(model)
    if not isinstance(model, MultiDatasetRegressor):
        raise TypeError(f"plot.sharing needs a MultiDatasetRegressor, got {type(model).__name__}")
    first = model._state.fits[0]
    ax = _axes(ax)
    labels = first.labels if first.similarity is None else model.datasets_
    if first.similarity is None:
        _draw_masks(model, ax)
    else:
        ax.barh(range(len(labels)), list(model.similarity_.values()))
        ax.set(xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5))
        ax.set_xlabel("similarity: the share of the fit that the shared network gives alone")
    shown = range(0, len(labels), len(labels) // _MOST_LABELS + 1)
    ax.set_yticks(shown, [_text(labels[row]) for row in shown])
    return ax


def _draw_masks(model: "MultiDatasetRegressor", ax: "Axes") -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    first = model._state.fits[0]
    colors = {"unused": "whitesmoke", "shared": "tab:blue", "private": "tab:orange"}
    kinds = first.links.shared + 2 * first.links.own
    ax.imshow(
        kinds,
        ListedColormap(list(colors.values())),
        vmin=0,
        vmax=2,
        aspect="auto",
        interpolation="nearest",
    )
    ends = np.cumsum([0, *(rows * units for rows, units in first.architecture.shapes)])
    for end in ends[1:-1]:
        ax.axvline(end - 0.5, color="black")
    ax.set_xticks((ends[:-1] + ends[1:]) / 2, [f"layer {depth}" for depth in range(1, len(ends))])
    ax.set_xlabel("weights")
    patches = [
        Patch(facecolor=color, edgecolor="gray", label=kind) for kind, color in colors.items()
    ]
    ax.legend(handles=patches, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)


def _unwrapped(model: Any, X: Any = None) -> tuple[Any, Any]:
    """The estimator that a pipeline ends in, and ``X`` as it reaches that."""
    from sklearn.pipeline import Pipeline

    from fmlm.estimators import LMClassifier, LMRegressor, MultiDatasetRegressor

    if isinstance(model, Pipeline):
        reaching = X if X is None or len(model) == 1 else model[:-1].transform(X)
        return _unwrapped(model[-1], reaching)
    if not isinstance(model, LMRegressor | LMClassifier | MultiDatasetRegressor):
        raise TypeError(
            f"expected one of fmlm's estimators, or a pipeline that ends in one; got a "
            f"{type(model).__name__}"
        )
    return model, X


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    with needs_extra("plot"):
        from matplotlib import pyplot
    return pyplot.subplots(layout="constrained")[1]


def _text(label: object) -> str:
    """Keeps Matplotlib from reading a label as mathematics."""
    return str(label).replace("$", r"\$")
