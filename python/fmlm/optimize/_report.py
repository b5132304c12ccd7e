"""The printed report of a fitted curve."""

import math
from itertools import combinations
from typing import Any

# Weaker correlations are not listed.
_LEAST_CORRELATION = 0.1


def report(fit: Any, title: str) -> str:
    """`fit` is a `FittedCurve`."""
    misfit = {"linear": "chi-square", "poisson": "deviance"}.get(fit.loss, "robust chi-square")
    lines = [f"Fit of {title} to {fit.y.size} points, with {fit.dof} degrees of freedom"]
    if not fit.success:
        lines.append(fit.message)
    lines += _table(
        (misfit, f"{fit.chi2:.6g}"),
        (f"reduced {misfit}", f"{fit.reduced_chi2:.6g}"),
        ("AIC", f"{fit.aic:.2f}"),
        ("BIC", f"{fit.bic:.2f}"),
        ("R-squared", f"{fit.r2:.6f}"),
    )
    lines += ["Parameters", *_table(*(_parameter(fit, name) for name in fit.params))]

    names, correlation = list(fit.params), fit.correlation
    pairs = [(correlation[i, j], names[i], names[j]) for i, j in combinations(range(len(names)), 2)]
    strong = sorted((p for p in pairs if abs(p[0]) >= _LEAST_CORRELATION), key=lambda p: -abs(p[0]))
    if strong:
        lines += ["Correlations", *_table(*((f"{a}, {b}", f"{r:+.3f}") for r, a, b in strong))]
    return "\n".join(lines)


def _parameter(fit: Any, name: str) -> tuple[str, str, str]:
    value, error = fit.params[name], fit.stderr[name]
    if name in fit.fixed:
        return name, f"{value:.10g}", "fixed"
    note = ", on a bound" if name in fit.at_bound else ""
    if not math.isfinite(error):
        return name, f"{value:.6g}", f"not determined{note}"
    # The value has as many decimals as three digits of its error.
    digits = 3
    if error and value:
        digits += math.floor(math.log10(abs(value))) - math.floor(math.log10(error))
    return name, f"{value:#.{min(max(digits, 3), 16)}g}".rstrip("."), f"+/- {error:.3g}{note}"


def _table(*rows: tuple[str, ...]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
