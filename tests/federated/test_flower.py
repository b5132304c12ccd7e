import runpy
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fmlm
from federated.cases import assert_same, documented_fields, in_process, regressor, three_sites
from fmlm import fedopt
from fmlm.federated import SiteError

pytest.importorskip("flwr")

from flwr.app import Context, Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.supercore.task_identity import TaskIdentity

from fmlm.flower import FlowerSites, client, engine, server
from fmlm.flower.wire import pack, unpack

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples/flower/federation.py")
DATA = three_sites()


class Grid:
    """Calls the real ClientApp in this process, and hands back the replies in reverse order."""

    def __init__(self, folder, data, trust=True, **node_config):
        self.names, self.configs = list(data), []
        for name, (X, y) in data.items():
            np.savez(folder / f"{name}.npz", X=X, y=y)
            loader = folder / f"{name}.py"
            loader.write_text(EXAMPLE["LOADER"].format(path=str(folder / f"{name}.npz")))
            self.configs.append({"loader": f"{loader}:load", **node_config})
            self.configs[-1] |= {"trust-coordinator": True} if trust else {}
        self.replies, self.messages, self.run_config = {}, [], {}
        self.tamper = lambda name, request, reply: reply

    def get_nodes(self):
        return [SimpleNamespace(node_id=k + 2, name=name) for k, name in enumerate(self.names)]

    def push_messages(self, messages):
        (request,) = messages
        request.metadata.__dict__["_message_id"] = key = request.object_id
        node = request.metadata.dst_node_id - 2
        context = Context(1, node, self.configs[node], RecordDict(), self.run_config)
        reply = client.app(request, context)
        self.messages.append((unpack(request.content), unpack(reply.content)))
        self.replies[key] = self.tamper(self.names[node], request, reply)
        return [key]

    def pull_messages(self, keys):
        return [self.replies[key] for key in keys[::-1] if self.replies[key]][:1]


@pytest.fixture(autouse=True)
def inside_a_run(monkeypatch):
    monkeypatch.setattr(engine, "_POLL_SECONDS", 0)
    for name in ("_run_id", "_node_id", "_task_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)


def serve(grid, folder, **config):
    output = folder / "model.fmlm"
    grid.run_config = {"sites": ",".join(DATA), "output": str(output), "hidden-layer-sizes": "6"}
    grid.run_config |= {key.replace("_", "-"): value for key, value in config.items()}
    server.app(grid, Context(1, 1, {}, RecordDict(), grid.run_config))
    return fmlm.load(output)


@pytest.mark.parametrize("method", ["joint", "average"])
def test_the_apps_give_the_bits_of_a_local_fit(tmp_path, method):
    model = serve(Grid(tmp_path, DATA), tmp_path, method=method, max_iter=12)
    assert_same(model, in_process(DATA, method=method), DATA)


def test_fedopt_ends_in_a_regressor_and_resumes(tmp_path):
    grid, options = Grid(tmp_path, DATA), {"method": "fedadam", "server_rate": 0.05}
    serve(grid, tmp_path, rounds=3, **options)
    model = serve(grid, tmp_path, rounds=6, **options)
    X, y = map(np.concatenate, zip(*DATA.values(), strict=True))
    scaled = {
        name: ((inputs - X.mean(0)) / X.std(0), (targets - y.mean()) / y.std())
        for name, (inputs, targets) in DATA.items()
    }
    local = fedopt.run(
        fedopt.NetworkModel((3, 6, 1)), scaled, rounds=6, server=fedopt.FedAdam(0.05)
    )
    expected = local.predict((X - X.mean(0)) / X.std(0)) * y.std() + y.mean()
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)

    fields = documented_fields()
    rounds = [pair for pair in grid.messages if pair[0]["task"] == "train"]
    assert len(rounds) == 6 * 3
    for request, reply in rounds:
        assert set(request) == fields["train", "request"] | fields["later", "request"]
        assert set(reply) == fields["train", "reply"]
        assert max(map(np.size, reply.values())) == 31
    assert not any(np.size(reply.get("curvatures", [])) for _, reply in grid.messages)


@pytest.mark.parametrize("method", ["joint", "average", "fedavg"])
def test_a_trusting_node_still_refuses_and_only_its_owner_can_lower_the_limits(tmp_path, method):
    wide = {"hidden_layer_sizes": "70", "method": method, "max_iter": 1, "rounds": 1}
    with pytest.raises(RuntimeError, match=r"'north' refused: it has too few rows .* 351 weights"):
        serve(Grid(tmp_path, DATA), tmp_path, **wide)
    assert serve(Grid(tmp_path, DATA, **{"rows-per-weight": 0.5}), tmp_path, **wide)

    X, y = DATA["south"]
    rare = DATA | {"south": (X * [1, 1, 0] + np.eye(len(X), 3) * [0, 0, 1], y)}
    with pytest.raises(SiteError, match="'south' refused: X's column 2 sets fewer than 10 rows"):
        serve(Grid(tmp_path, rare), tmp_path, **wide)


def test_the_coordinator_cannot_choose_what_a_node_loads(tmp_path):
    grid = Grid(tmp_path, DATA)
    wishes = {"loader": grid.configs[1]["loader"], "rows-per-weight": 0, "rows-apart": 0}
    grid.run_config = wishes
    sites = FlowerSites(grid, ["west"])
    ((_, reply),) = sites.exchange({"west": {"task": "summary", **wishes}})
    assert reply["rows"] == len(DATA["west"][1])
    grid.configs[0] = {}
    ((_, reply),) = sites.exchange({"west": {"task": "summary", **wishes}})
    assert "needs loader=" in reply.reason


def test_a_node_is_private_by_default_and_its_runs_add_up(tmp_path):
    grid = Grid(tmp_path, DATA, trust=False)
    model = serve(grid, tmp_path, epsilon=5)
    assert [spent.epsilon for spent in model.privacy_.values()] == pytest.approx([5] * 3)
    assert all(set(reply) == {"total"} for _, reply in grid.messages[3:])
    assert np.mean([model.score(*DATA[name], name) for name in DATA]) > 0.7

    sent = len(grid.messages)
    assert_same(serve(grid, tmp_path, epsilon=5), model, DATA)
    assert len(grid.messages) == sent + 3  # the checkpoint had all but the greeting
    (tmp_path / "model.fmlm.checkpoint").unlink()
    assert 5 < serve(grid, tmp_path).privacy_["west"].epsilon < 6
    (tmp_path / "model.fmlm.checkpoint").unlink()
    with pytest.raises(SiteError, match=r"'north' refused: .* epsilon=8 is spent.* raise epsilon"):
        serve(grid, tmp_path)
    assert serve(Grid(tmp_path, DATA, trust=False, epsilon=12), tmp_path).privacy_


@pytest.mark.parametrize("method", ["average", "fedavg"])
def test_a_default_node_refuses_what_cannot_be_private(tmp_path, method):
    with pytest.raises(SiteError, match="trust_coordinator"):
        serve(Grid(tmp_path, DATA, trust=False), tmp_path, method=method)


def test_a_private_node_keeps_the_faults_of_its_rows(tmp_path):
    X, y = DATA["west"]
    grid = Grid(tmp_path, DATA | {"west": (X, np.where(np.arange(300) == 217, np.nan, y))}, False)
    with pytest.raises(SiteError, match="'west' refused: it cannot use its rows; its own log"):
        serve(grid, tmp_path)
    assert "217" not in str([reply.get("error") for _, reply in grid.messages])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"trust_coordinator": True}, "with hyphens"),
        ({"trust-coordinator": "false"}, "True or False"),
        ({"ledger": "here"}, "absolute paths"),
        ({"ledger": "/no/such/folder/ledger"}, "ledger cannot be opened"),
        ({"peers": "00"}, "peers needs key"),
    ],
)
def test_a_bad_node_configuration_is_named(tmp_path, config, message):
    with pytest.raises(SiteError, match=message):
        serve(Grid(tmp_path, DATA, trust=False, **config), tmp_path)


def test_a_rejected_push_is_sent_again(tmp_path, monkeypatch):
    grid, rejections = Grid(tmp_path, DATA), [[""], [""]]
    push = grid.push_messages
    monkeypatch.setattr(
        grid, "push_messages", lambda m: rejections.pop() if rejections else push(m)
    )
    assert_same(regressor().fit_sites(FlowerSites(grid, list(DATA))), in_process(DATA), DATA)
    rejections.extend([[""]] * 3)
    with pytest.raises(SiteError, match="'west' could not be sent its request"):
        regressor().fit_sites(FlowerSites(grid, ["west"]))


def test_the_app_names_no_package_to_install():
    assert not tomllib.loads((EXAMPLE["APP"] / "pyproject.toml").read_text())["project"][
        "dependencies"
    ]


def test_an_error_reply_holds_no_values(tmp_path):
    grid = Grid(tmp_path, DATA)
    (tmp_path / "south.py").write_text("def load(): return float('Ada, aged 36')")
    with pytest.raises(SiteError, match="'south' raised ValueError; the node's own log"):
        serve(grid, tmp_path)
    assert "Ada" not in str(grid.messages)


def test_a_lost_node_is_asked_again_but_not_for_ever(tmp_path):
    def lose(name, request, reply):
        if name == "south" and len(grid.messages) > 10 and losses:
            return Message(Error(ErrorCode.NODE_UNAVAILABLE, losses.pop()), reply_to=request)
        return reply

    grid, losses = Grid(tmp_path, DATA), ["gone"] * 2
    grid.tamper = lose
    assert_same(regressor().fit_sites(FlowerSites(grid, list(DATA))), in_process(DATA), DATA)
    losses.extend(["gone"] * 3)
    with pytest.raises(SiteError, match="'south' was lost: gone"):
        regressor().fit_sites(FlowerSites(grid, list(DATA)))


def test_silent_absent_doubled_and_garbled_nodes_are_named(tmp_path):
    grid = Grid(tmp_path, DATA)
    with pytest.raises(SiteError, match="'east' did not connect within"):
        serve(grid, tmp_path, sites="west,east", timeout=0.2)
    grid.tamper = lambda name, request, reply: None
    with pytest.raises(SiteError, match="'north' did not answer within"):
        serve(grid, tmp_path, timeout=0.2)
    pickled = pack({"rows": np.array([{}])})
    grid.tamper = lambda name, request, reply: Message(pickled, reply_to=request)
    with pytest.raises(SiteError, match="'north' sent an unreadable reply"):
        serve(grid, tmp_path)
    grid.names[0] = "north"
    with pytest.raises(SiteError, match="'north' is the name of more than one"):
        serve(grid, tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"max_itr": 3}, "unknown keys"),
        ({"output": "model.fmlm"}, "absolute path"),
        ({"sites": ""}, "each site once"),
        ({"method": "sgd"}, "method must be one of"),
    ],
)
def test_a_bad_run_configuration_is_named(tmp_path, config, message):
    with pytest.raises(ValueError, match=message):
        serve(Grid(tmp_path, DATA), tmp_path, **config)


def test_a_real_federation_serves_only_registered_nodes(tmp_path):
    """A SuperLink and SuperNodes as processes, on loopback, with TLS and node authentication."""
    data, output = {name: DATA[name] for name in ("north", "south")}, tmp_path / "model.fmlm"
    with EXAMPLE["Federation"](tmp_path) as federation:
        federation.start_link()
        for name, (X, y) in DATA.items():
            federation.add_site(name, X, y, register=name in data)
            federation.start_node(name, trust_coordinator=True)
        config = {"sites": "north,south", "hidden_layer_sizes": "6", "max_iter": 2}
        log = federation.wait(federation.submit(output=str(output), **config), timeout=900)
        assert federation.processes["west"].wait(60) != 0
        assert "Failed to activate" in federation.log("west")
        assert "Receiving" in federation.log("north") and "Receiving" not in federation.log("west")
    assert '"reason": "max_iter", "epochs": 2' in log
    assert_same(fmlm.load(output), in_process(data, max_iter=2), data)
