"""FedOpt's clients on a Dask cluster."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

from fmlm._frames import Names, text_names
from fmlm.federated.dask_engine import DaskEngine
from fmlm.fedopt.client import Client, Model
from fmlm.fedopt.rows import read_pair


class DaskClients(DaskEngine):
    """Clients spread over the workers of a Dask cluster, for `run`.

    A client's rows are loaded when it is first sampled, and then stay on its worker.

    Parameters
    ----------
    client : distributed.Client
    model : Model
        The one that is passed to `run`.
    clients : mapping
        For each label, ``(X, y)`` in any of the forms that `fmlm.federated.DaskSites` takes.
    timeout, retries
        As in `fmlm.federated.DaskSites`.
    """

    def __init__(
        self,
        client: Any,
        model: Model,
        clients: Mapping[Any, Any],
        *,
        timeout: float = 3600.0,
        retries: int = 2,
    ) -> None:
        super().__init__(client, clients, timeout=timeout, retries=retries)
        self._model = model

    @cached_property
    def columns(self) -> tuple[Names, Names]:
        """The order of the columns of ``X`` and ``y``, which is the first client's."""
        rows = self._rows(min(self._sources, key=str), None)
        return self._client.submit(_names, rows).result(self._timeout)

    def _maker(self) -> Callable[[Any], Client]:
        return partial(_client, self._model, self.columns)


def _names(rows: Any) -> tuple[Names, Names]:
    X, y = read_pair(rows, "a client")
    return text_names(X), text_names(y)


class _SizedClient(Client):
    def __sizeof__(self) -> int:
        """Tells Dask what the client would cost to move."""
        return self.X.nbytes + self.y.nbytes


def _client(model: Model, columns: tuple[Names, Names], rows: Any) -> Client:
    return _SizedClient(model, *read_pair(rows, "a client"), columns)
