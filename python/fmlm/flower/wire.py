"""fmlm's values as Flower carries them."""

from io import BytesIO

import numpy as np

from fmlm._extras import needs_extra
from fmlm.federated.engine import Message

with needs_extra("flower"):
    from flwr.app import Array, ArrayRecord, RecordDict

ACTION = "fmlm"


def pack(message: Message) -> RecordDict:
    """One ``.npz`` archive in one array, since Flower makes several HTTP calls for each array."""
    archive = BytesIO()
    np.savez(archive, **message)
    payload = Array(np.frombuffer(archive.getbuffer(), np.uint8))
    return RecordDict({ACTION: ArrayRecord({"npz": payload})})


def unpack(content: RecordDict) -> Message:
    payload = content.array_records[ACTION]["npz"].numpy()
    with np.lib.npyio.NpzFile(BytesIO(payload.tobytes()), allow_pickle=False) as archive:
        return {name: value if value.ndim else value.item() for name, value in archive.items()}


def listed(value: object) -> list[str]:
    """Flower's configurations have no lists, so they are text with commas."""
    return [part.strip() for part in str(value).split(",") if part.strip()]
