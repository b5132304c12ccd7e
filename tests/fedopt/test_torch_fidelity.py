"""A module trains as it would in plain PyTorch, or is refused by name."""

import numpy as np
import pytest

from fmlm import fedopt

torch = pytest.importorskip("torch")
nn = torch.nn

from torch.utils.checkpoint import checkpoint  # noqa: E402


def trained(module, rows=40):
    X = np.random.default_rng(0).normal(size=(rows, 4))
    model = fedopt.TorchModel(module)
    return model.module(fedopt.run(model, {"a": (X, X[:, 0] > 0)}, rounds=2, seed=0).weights)


@pytest.mark.parametrize("rows", [1, 21, 41])
@pytest.mark.parametrize("options", [{}, {"track_running_stats": False}, {"momentum": None}])
def test_a_last_batch_of_one_row_goes_through_batch_normalisation(rows, options):
    module = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6, **options), nn.Linear(6, 2))
    after = trained(module, rows)
    assert all(value.isfinite().all() for value in after.state_dict().values())
    assert not torch.equal(after[2].bias, module[2].bias)


def test_a_layer_in_evaluation_mode_stays_so():
    module = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(1.0), nn.Linear(4, 2))
    module[0].eval(), module[1].eval()
    after = trained(module)
    assert not after[0].running_mean.any()
    assert not torch.equal(after[2].weight, module[2].weight)


class Replayed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


def layers(*middle):
    torch.manual_seed(0)
    return nn.Linear(4, 8), *middle, nn.Linear(8, 2)


def test_a_checkpoint_without_draws_changes_nothing():
    plain, replayed = (trained(kind(*layers(nn.Tanh()))) for kind in (nn.Sequential, Replayed))
    torch.testing.assert_close(replayed.state_dict(), plain.state_dict())


def test_a_checkpoint_around_dropout_is_refused():
    with pytest.raises((ValueError, fedopt.RoundError), match="checkpoint"):
        trained(Replayed(*layers(nn.Dropout())))


def test_a_hook_on_a_parameter_is_refused():
    module = nn.Sequential(*layers())
    module[1].bias.register_hook(torch.zeros_like)
    with pytest.raises(ValueError, match=r"hook on its parameter 1\.bias"):
        trained(module)
