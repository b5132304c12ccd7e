"""The ClientApp. It takes its rows and its limits from the node's own configuration alone."""

import runpy
from collections.abc import Mapping
from dataclasses import fields
from logging import getLogger
from pathlib import Path
from typing import Any

from fmlm._extras import needs_extra
from fmlm.federated.engine import Message, Refusal
from fmlm.federated.limits import Limits
from fmlm.fedopt.site import TrainingSite
from fmlm.flower.wire import ACTION, listed, pack, unpack

with needs_extra("flower"):
    from flwr.app import Context
    from flwr.app import Message as Envelope
    from flwr.clientapp import ClientApp

app = ClientApp()

_LIMITS = [field.name.replace("_", "-") for field in fields(Limits)]


@app.query(ACTION)
def _answer(envelope: Envelope, context: Context) -> Envelope:
    reply: Message
    try:
        request = unpack(envelope.content)
        site = _load(context.node_config)
        reply = site(request, context.node_config.get("threads"))  # type: ignore[arg-type]
    except Refusal as refusal:
        getLogger("flwr").error("Refused: %s", refusal)
        reply = {"error": refusal.reason}
    except Exception as error:
        # Flower would send the text, which may quote a row.
        getLogger("flwr").exception("Could not answer")
        reply = {"error": f"raised {type(error).__name__}; the node's own log has the details"}
    return Envelope(pack(reply), reply_to=envelope)


def _load(config: Mapping[str, Any]) -> TrainingSite:
    # A file, because a module of the same name in the app's bundle would be imported first.
    file, _, function = str(config.get("loader", "")).rpartition(":")
    if not Path(file).is_absolute():
        raise Refusal('its --node-config needs loader="/absolute/path/file.py:function"')
    if unknown := {key for key in config if key.replace("_", "-") in _LIMITS} - set(_LIMITS):
        raise Refusal(f"its --node-config must spell {sorted(unknown)} with hyphens")
    settings = {key.replace("-", "_"): config[key] for key in _LIMITS if key in config}
    settings["peers"] = listed(settings.get("peers", ""))
    settings.setdefault("ledger", f"{file}.{function}.ledger")
    # A node's process starts in a folder of Flower's choice, which may differ from run to run.
    if not all(Path(str(settings.get(name, file))).is_absolute() for name in ("key", "ledger")):
        raise Refusal("its --node-config needs absolute paths for key and ledger")
    try:
        limits = Limits(**settings)
    except ValueError as error:
        raise Refusal(f"in its --node-config, {error}") from None
    return TrainingSite.holding(runpy.run_path(file)[function](), limits)
