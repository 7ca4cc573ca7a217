"""Files as the rivals' authors save them, with the goldens' filled weights."""

import json
import zlib

import numpy as np
import torch


def layout(shared, name):
    return json.loads((shared / "golden/rival_layouts.json").read_text())[name]


def entries(shared, method):
    return [each for each in json.loads((shared / "golden/rival_models.json").read_text()) if each["method"] == method]


def filled(layout):
    """Under the authors' keys, and in their order of axes."""
    state = {}
    for each in layout["tensors"]:
        if "spread" in each:
            noise = np.random.RandomState(zlib.crc32(each["key"].encode())).uniform(-1, 1, each["shape"])
            state[each["key"]] = torch.tensor(each["centre"] + each["spread"] * noise, dtype=torch.float32)
        elif "same_as" not in each:
            state[each["key"]] = torch.zeros(each["shape"])
    return state | {each["key"]: state[each["same_as"]] for each in layout["tensors"] if "same_as" in each}


def write_data_file(folder, layout):
    """TensorFlow's, without its index."""
    path, state = folder / "model.ckpt.data-00000-of-00001", filled(layout)
    with path.open("wb") as file:
        file.truncate(layout["file_bytes"])
        for each in layout["tensors"]:
            file.seek(each["offset"])
            file.write(state[each["key"]].numpy().tobytes())
    return path
