"""Released weights against what their authors' code computes."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.models.catalog import methods
from tests.models.golden import RELEASES, golden
from tests.pictures import read_codes


@pytest.mark.parametrize("backend", ops.available_backends())
@pytest.mark.parametrize(("method", "weights"), RELEASES)
@torch.no_grad()
def test_outputs(shared, method, weights, backend):
    model, cases = benchkit.load(method, weights), golden(shared / "golden/models.json", method, weights)
    assert len(cases) == 2
    for case in cases:
        image, expected = read_codes(shared / "golden" / case["input"]), np.load(shared / "golden" / case["output"])
        with ops.use_backend(backend):
            assert_close(model(image)[0, :, ::5, ::5], torch.from_numpy(expected), atol=2e-4, rtol=0)
            for name in case.keys() & {"basis_weights", "grid_weights", "strengths"}:
                assert_close(getattr(model, name)(image)[0], torch.tensor(case[name]), atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    ("method", "weights"), [(m, name) for m, name in RELEASES if "xyz" not in methods()[m].weights[name].input.encoding]
)
def test_sample_scores(shared, cli, method, weights):
    [case] = golden(shared / "golden/sample_scores.json", method, weights)
    sample, kind = shared / "data" / case["sample"], methods()[method].weights[weights].input
    cli(
        f"prepare pairs --name sample --test-fraction 1 --input-encoding {kind.encoding}",
        *("--input-exposure", kind.exposure, "--input", sample / "input", "--target", sample / "target"),
    )
    result = cli.json(f"run --method {method} --weights {weights} --dataset sample")
    assert result["mean"]["psnr"] == pytest.approx(case["psnr"], abs=0.01)
    assert (result["origin"], result["ranked"]) == ("re-scored", False)
