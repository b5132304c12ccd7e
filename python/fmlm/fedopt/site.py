"""A site that is also a FedOpt client."""

from fmlm.federated.engine import Message, Refusal
from fmlm.federated.site import Site
from fmlm.fedopt.client import Client
from fmlm.fedopt.network_model import NetworkModel


class TrainingSite(Site):
    """It also takes training requests, on its rows as the coordinator scales them."""

    def __call__(self, request: Message, n_jobs: int | None = 1) -> Message:
        if request["task"] != "train":
            return super().__call__(request, n_jobs)
        architecture, dataset, inputs, targets = self.admit(request)
        if dataset.weight is not None:
            raise Refusal("FedOpt takes no sample weights")
        model = NetworkModel(architecture.widths, (*architecture.activations, "identity")[0])
        X = (dataset.X - inputs.center) * inputs.gain
        y = (dataset.y - targets.center) * targets.gain
        return Client(model, X, y)(request)
