"""Damaged files. They are put together here from the documented layout, not by the library."""

import copy
import json
import pickle
import random
import struct
import tracemalloc
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import fmlm

KEPT = [
    Path(__file__).with_name("released") / f"{name}.fmlm"
    for name in ("classifier", "multi", "regressor")
]
GOOD = KEPT[-1].read_bytes()
X = np.random.default_rng(0).normal(size=(30, 2))


def parse(content):
    (size,) = struct.unpack("<Q", content[16:24])
    return json.loads(content[32 : 32 + size]), content[32 + size :]


def assemble(tree, arrays, version=1):
    text = tree if isinstance(tree, bytes) else json.dumps(tree).encode()
    prefix = struct.pack("<IIQQ", version, zlib.crc32(text + arrays), len(text), len(arrays))
    return GOOD[:8] + prefix + text + arrays


def slots(node):
    """Each (container, key) of a JSON tree."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "bad.fmlm").write_bytes(content)
        return fmlm.load(tmp_path / "bad.fmlm")

    return load


@pytest.mark.parametrize("size", [0, 5, 31, 32, 500, len(GOOD) - 1])
def test_truncated(load, size):
    with pytest.raises(ValueError, match=r"bad\.fmlm' is truncated"):
        load(GOOD[:size])


@pytest.mark.parametrize("content", [pickle.dumps([1]), b"PK\x03\x04" * 20, b"{}"])
def test_foreign(load, content):
    with pytest.raises(ValueError, match="not an fmlm model file"):
        load(content)


def test_newer(load):
    with pytest.raises(ValueError, match=r"newer format 3.*Upgrade"):
        load(GOOD[:8] + struct.pack("<I", 3) + GOOD[12:])


def test_any_flipped_bit_or_added_byte_is_noticed(load):
    for place in [*range(32), *range(32, len(GOOD), 97)]:
        damaged = bytearray(GOOD)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(ValueError, match=r"corrupt|truncated|newer|not an fmlm"):
            load(damaged)
    with pytest.raises(ValueError, match="corrupt"):
        load(GOOD + b"\0")


def widened():
    tree, arrays = parse(GOOD)
    fit = tree["Model"]["learned"]["Learned"]["fits"][0]["Fit"]
    fit["architecture"]["Architecture"]["widths"]["tuple"][1] = 10**8
    return assemble(tree, arrays)


@pytest.mark.parametrize(
    "content",
    [
        widened(),
        assemble({"array": ["<f8", [10**9], "C"]}, bytes(8)),
        assemble({"array": ["<U0", [10**9], "C"]}, b""),
        assemble({"array": ["|O", [1], "C"]}, bytes(8)),
        assemble([{"array": ["|u1", [10**5], "C"]}] * 1000, bytes(10**5)),
        assemble({"objects": [[10**9], []]}, b""),
        assemble({"fraction": ["1e99999999"]}, b""),
        assemble({"os.system": ["true"]}, b""),
        assemble(b"[" * 10**5, b""),
        GOOD[:16] + struct.pack("<QQ", 2**40, 2**40),
    ],
    ids=range(10),
)
def test_a_small_file_cannot_ask_for_much_memory(load, content):
    load(GOOD)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"corrupt|truncated"):
            load(content)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("fault", ["position", "zeros"])
def test_an_impossible_generator(load, tmp_path, fault):
    model = fmlm.LMRegressor(max_iter=1, random_state=np.random.RandomState(0)).fit(X, X)
    state = {"key": [int(fault != "zeros")] * 624, "pos": 7}
    model.random_state.set_state({"bit_generator": "MT19937", "state": state})
    fmlm.save(model, tmp_path / "model")
    tree, arrays = parse((tmp_path / "model").read_bytes())
    if fault == "position":
        tree = json.dumps(tree).replace('["pos", 7]', '["pos", 1000000000]').encode()
    with pytest.raises(ValueError, match="random_state is"):
        load(assemble(tree, arrays, 2))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
@pytest.mark.parametrize("version", [1, 2])
def test_fuzz(load, path, version, tmp_path):
    """With a valid checksum, a changed file is refused or gives a model that can be used."""
    rng = random.Random(0)
    fmlm.save(fmlm.load(path), tmp_path / "current")
    original, original_arrays = parse((path if version == 1 else tmp_path / "current").read_bytes())
    oddities = [None, True, -1, 0, 1, 3, 2**31, 10**30, 0.5, "", "<i8", "F", [], {"float": ["nan"]}]
    refused = 0
    for _ in range(500):
        tree, arrays = copy.deepcopy(original), bytearray(original_arrays)
        (node, key), (other, other_key) = rng.sample(list(slots(tree)), 2)
        match rng.randrange(5):
            case 0:
                del node[key]
            case 1:
                node[key] = copy.deepcopy(other[other_key])
            case 2:
                place = rng.randrange(len(arrays) - 8)
                arrays[place : place + 8] = rng.choice([rng.randbytes(8), bytes(8), b"\xff" * 8])
            case _:
                node[key] = rng.choice(oddities)
        try:
            model = load(assemble(tree, bytes(arrays), version))
        except ValueError as error:
            assert "is corrupt" in str(error)
            refused += 1
            continue
        labels = model.datasets_[:1] if path.stem == "multi" else []
        predicted = model.predict(X, *labels)
        assert len(predicted) == len(model.jacobian(X, *labels)) == len(X)
        with suppress(ValueError, FloatingPointError):
            if path.stem != "classifier":
                model.predict(X, *labels, return_std=True)
            model.set_params(warm_start=True, max_iter=2)
            model.add_dataset(X, X, "new") if labels else model.fit(X, predicted)
    assert 200 < refused < 500
