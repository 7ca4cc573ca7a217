"""Weights always get the encoding and exposure that they expect."""

import pytest

DARK = "run --method bilateralops --weights fivek-dark --dataset sample"


@pytest.mark.parametrize(("sample", "exposure", "psnr"), [("fivek-sample", -1.5, 22.9), ("fivek-dpe-sample", 0, 23.6)])
def test_the_dark_weights_on_srgb_photos(shared, cli, sample, exposure, psnr):
    folder = shared / "data" / sample
    split = ("--test-list", folder / "test.txt") if (folder / "test.txt").exists() else ("--test-fraction", 1)
    cli(
        f"prepare pairs --name sample --input-exposure {exposure} --input",
        folder / "input",
        "--target",
        folder / "target",
        *split,
    )
    result = cli.json(DARK)
    assert result["mean"]["psnr"] == pytest.approx(psnr, abs=0.1)
    assert result["conversion"] == [
        {"encoding": "srgb", "exposure": exposure},
        {"encoding": "prophoto", "exposure": -1.5},
    ]


def test_trained_weights_remember_their_inputs(cli, tiny):
    trained = cli.json("run --method lut3d --dataset tiny --recipe fast --set epochs=1")
    assert trained["conversion"] is None
    cli("prepare pairs --name under --input input --target target --input-exposure -1")
    assert "converted from srgb at -1 stops to srgb" in cli(
        "run --method lut3d --dataset under --weights", trained["path"]
    )
    cli("prepare pairs --name raw --input input --target target --input-encoding xyz")
    assert "no conversion from xyz to srgb" in cli.error("run --method lut3d --dataset raw --weights", trained["path"])


def test_the_floor_is_not_given_the_exposure(cli, tiny):
    cli("prepare pairs --name under --input input --target target --input-exposure -1 --test-fraction 0.25")
    plain, under = (cli.json(f"run --method identity --dataset {name}")["mean"] for name in ("tiny", "under"))
    assert plain == under
