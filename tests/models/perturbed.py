import torch

import benchkit
from benchkit.models.catalog import methods

# Starts near the identity, so that little of the picture is clamped.
GENTLE = {"lut3d": {"head_gain": 0.1}, "adaint": {"head_gain": 0.1}, "neurop": {"identity_start": True}}
GENTLE |= {name: {"identity_start": True} for name in ("seplut", "sablut", "svdlut")}


# Tests of every method take these at the size of their fast recipes. Their own tests have the published one.
HEAVY = {"whitebox", "disrec", "dpe", "cyclegan", "mirnet", "llflut", "bpam"}


# These choose their edits, and learn by trial. tests/*/test_agents.py has what holds for them instead.
AGENTS = {"uie", "whitebox", "disrec"}
BRIEF = {"disrec": {"steps": 4}}


def light(name):
    settings = methods()[name].recipes["fast"].get("model", {}) if name in HEAVY else {}
    return settings | BRIEF.get(name, {})


def perturbed(name, **settings):
    """Fresh models start with zeros that would hide whole branches."""
    model = benchkit.load(name, **light(name) | settings)
    for key, parameter in model.named_parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
        if key.endswith("pred_grid.bias"):  # Or most of the picture would be clamped to black.
            parameter.data = 0.2 * parameter.data + torch.eye(3, 4).flatten().repeat(8)
        if key.endswith("pred_grid.weight"):
            parameter.data *= 0.2
    return model


def with_own_weights(name, **kind):
    """Options that name a method and a file of such weights, for tests that need no released ones."""
    settings = light(name) | GENTLE.get(name, {})
    benchkit.save(perturbed(name, **settings), "own.safetensors", name, **kind, **settings)
    return f"--method {name} --weights own.safetensors"
