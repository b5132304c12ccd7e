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
    form it has one matrix B, with ``H⁻¹ = diag(1 / penalties) − BᵀB``. In the
    Kronecker form it has A⁻¹ and G⁻¹ for each layer, whose block of H is A ⊗ G.
    """

    form: str
    factors: list[Array]
    penalties: Array  # of each stored weight
    scale: float  # the weights' covariance is this times H⁻¹
    noise: Array  # the variance of each dataset's outputs

    def variance(self, links: Links, dataset: int, jacobian: Array) -> Array:
        """A new observation's variance, ``noise + scale · jᵀH⁻¹j``, shaped (rows, outputs).

        ``jacobian`` is shaped (outputs, weights, rows).
        """
        spread = {"primal": self._primal, "dual": self._dual, "kronecker": self._kronecker}[
            self.form
        ]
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

    def _kronecker(self, links: Links, dataset: int, jacobian: Array) -> Array:
        total, first = np.zeros(jacobian.shape[1]), 0
        for A, G in zip(self.factors[::2], self.factors[1::2], strict=True):
            layer = jacobian[first : (first := first + len(A) * len(G))].reshape(len(A), len(G), -1)
            # A row's block is the outer product of the layer's inputs, the last of which is 1,
            # with its sensitivities.
            deltas = layer[-1]
            inputs = np.einsum("iur,ur->ir", layer, deltas) / np.maximum(_squares(deltas), 1e-300)
            total += (inputs * (A @ inputs)).sum(axis=0) * (deltas * (G @ deltas)).sum(axis=0)
        return total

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
