"""The Laplace approximation behind error bars."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from fmlm.network import Array
from fmlm.sharing import Links


@dataclass(frozen=True)
class Posterior:
    """The noise, and the factors of the penalised curvature H at the fitted weights.

    In the primal form ``factors`` has the Cholesky factor of the shared weights' Schur complement,
    their coupling to the whitened private weights, and each dataset's private factor. In the dual
    form it has one matrix B, with ``H⁻¹ = diag(1 / penalties) − BᵀB``.
    """

    factors: list[Array]
    penalties: Array  # of each stored weight
    scale: float  # the weights' covariance is this times H⁻¹
    noise: Array  # the variance of each dataset's outputs

    def variance(self, links: Links, dataset: int, jacobian: Array) -> Array:
        """A new observation's variance, ``noise + scale · jᵀH⁻¹j``, shaped (rows, outputs).

        ``jacobian`` is shaped (outputs, weights, rows).
        """
        spread = self._dual if len(self.factors) == 1 else self._primal
        forms = np.column_stack([spread(links, dataset, columns) for columns in jacobian])
        return self.noise[dataset] + self.scale * np.maximum(forms, 0)

    def _primal(self, links: Links, dataset: int, jacobian: Array) -> Array:
        shared_factor, coupling, *own_factors = self.factors
        used = links.shared.any(axis=0)
        shared = jacobian
        if not links.shared[dataset].all():
            shared = jacobian[used] * links.shared[dataset, used, None]
        own = _whiten(own_factors[dataset], jacobian[links.own[dataset]])
        if len(own):
            first = np.count_nonzero(links.own[:dataset])
            shared -= coupling[:, first : first + len(own)] @ own
        return _squares(own) + _squares(_whiten(shared_factor, shared))

    def _dual(self, links: Links, dataset: int, jacobian: Array) -> Array:
        stored = links.stored_by(dataset)
        columns = jacobian[links.places[stored]]
        prior = np.einsum("wr,wr,w->r", columns, columns, 1 / self.penalties[stored])
        (basis,) = self.factors
        return prior - _squares(
            (basis if len(stored) == basis.shape[1] else basis[:, stored]) @ columns
        )


def _whiten(factor: Array, columns: Array) -> Array:
    return solve_triangular(factor, columns, lower=True, check_finite=False)


def _squares(columns: Array) -> Array:
    return np.einsum("wr,wr->r", columns, columns)
