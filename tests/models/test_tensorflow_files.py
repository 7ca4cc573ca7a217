"""Checkpoints in TensorFlow's layout, written here."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit.errors import BenchkitError
from benchkit.models.checkpoints import read_checkpoint

DATA = Path("model.ckpt.data-00000-of-00001")


def number(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)


def nested(field, content):
    return number(8 * field + 2) + number(len(content)) + content


def block(pairs):
    content, before = b"", b""
    for key, value in pairs:
        shared = next((at for at, (a, b) in enumerate(zip(before, key, strict=False)) if a != b), 0)
        content, before = (
            content + number(shared) + number(len(key) - shared) + number(len(value)) + key[shared:] + value,
            key,
        )
    return content + bytes(4) + (1).to_bytes(4, "little")


def write(state):
    data, pairs = b"", [(b"", b"\x08\x01")]
    for name, tensor in sorted(state.items()):
        shape = b"".join(nested(2, b"\x08" + number(side)) for side in tensor.shape)
        kind = b"\x08" + number(1 if tensor.is_floating_point() else 9)
        pairs.append(
            (name.encode(), kind + nested(2, shape) + (b"\x20" + number(len(data))) * bool(data) + b"\x35crcs")
        )
        data += tensor.numpy().tobytes()
    index, pointers = b"", []
    for each in (block(pairs[:2]), block(pairs[2:])):
        pointers.append((b"z", number(len(index)) + number(len(each))))
        index += each + bytes(5)
    footer = b"\0\0" + number(len(index)) + number(len(block(pointers)))
    DATA.write_bytes(data)
    footer = footer.ljust(40, b"\0") + (0xDB4775248B80FB57).to_bytes(8, "little")
    DATA.with_suffix(".index").write_bytes(index + block(pointers) + bytes(5) + footer)


def test_the_index_gives_every_float_tensor():
    state = {"a/bias": torch.rand(200), "a/weights": torch.rand(3, 3, 2, 130), "rate": torch.tensor(0.5)}
    write(state | {"global_step": torch.tensor(7)})
    assert_close(read_checkpoint(DATA, ""), state, atol=0, rtol=0)


@pytest.mark.parametrize("cut", [DATA, DATA.with_suffix(".index")])
def test_a_file_that_is_cut_short_is_refused(cut):
    write({"a": torch.rand(50), "b": torch.rand(50)})
    cut.write_bytes(cut.read_bytes()[:-30])
    with pytest.raises(BenchkitError, match="or its index is damaged"):
        read_checkpoint(DATA, "")


@pytest.mark.parametrize("name", ["model.ckpt", DATA])
def test_an_unknown_file_needs_its_index(name):
    DATA.write_bytes(bytes(400))
    with pytest.raises(BenchkitError, match=r"put its model\.ckpt\.index beside it"):
        benchkit.load("upe", name)
