from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import PyOpenColorIO as ocio
import pytest
import torch

from benchkit.deploy import onnx_model
from benchkit.imaging.files import read_image
from benchkit.ops import from_float, resize, to_float
from tests.models.perturbed import with_own_weights
from tests.pictures import sample_photo, smooth_picture, write_png


@pytest.fixture
def photo():
    write_png(Path("photo.png"), sample_photo())


@pytest.mark.parametrize("interpolation", [ocio.INTERP_LINEAR, ocio.INTERP_TETRAHEDRAL])
@pytest.mark.parametrize(
    ("options", "levels"),
    [("lut3d", 1), ("auto --input-exposure -1", 1), ("neurop", 12), ("csrnet --weights own.safetensors", 2)],
)
def test_opencolorio_applies_a_cube_as_enhance_does(cli, photo, request, interpolation, options, levels):
    if options in ("lut3d", "neurop"):
        request.getfixturevalue("shared")
    with_own_weights("csrnet", encoding="prophoto")
    exported = cli.json(f"export cube --image photo.png --out look.cube --tolerance {levels} --method {options}")
    cli(f"enhance photo.png --out out --method {options}")
    ocio.ClearAllCaches()
    transform = ocio.FileTransform(exported["path"], interpolation=interpolation)
    pixels = np.array(to_float(read_image(Path("photo.png"))).permute(1, 2, 0).numpy(), order="C")
    ocio.Config.CreateRaw().getProcessor(transform).getDefaultCPUProcessor().applyRGB(pixels)
    gap = 255 * torch.from_numpy(pixels).permute(2, 0, 1).clamp(0, 1) - read_image(Path("out/photo.png"))
    assert Path("look.cube").read_text().startswith("LUT_3D_SIZE")
    assert gap.round().abs().max() <= levels and gap.abs().max() <= exported["error"] + 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("bilateralops", "different places"),
        ("lut3d --set model.tone_mapping=0.3", "different places"),
        ("csrnet --tolerance 0.00001", "even a 129³ LUT is up to"),
        ("lut3d --out photo.png --overwrite", "is in the way"),
    ],
)
def test_a_cube_that_would_be_wrong_is_refused(cli, photo, options, message):
    method, _, more = options.partition(" ")
    assert message in cli.error(f"export cube --image photo.png --out look.cube {with_own_weights(method)} {more}")
    assert not Path("look.cube").exists()


@pytest.mark.parametrize("method", ["lut3d", "bilateralops", "neurop", "csrnet", "adaint", "hdrnet", "upe"])
def test_onnx_runtime_gives_what_enhance_does_at_other_sizes(cli, photo, method):
    options = with_own_weights(method, **{"encoding": "prophoto", "exposure": -1.5} if method == "bilateralops" else {})
    assert "terms" in cli.json(f"export onnx --out model.onnx {options}")
    model = onnx.load("model.onnx")
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""} and b"benchkit/" not in Path("model.onnx").read_bytes()
    session = onnxruntime.InferenceSession("model.onnx")
    for size in [(97, 256), (640, 481)]:
        image = from_float(resize(read_image(Path("photo.png"))[None], size), torch.uint16)
        write_png(Path("sized.png"), image[0])
        cli(f"enhance sized.png --out out --overwrite {options}")
        [[output]] = session.run(["enhanced"], {"image": to_float(image).numpy()})
        assert (torch.from_numpy(output) - to_float(read_image(Path("out/sized.png")))).abs().max() < 1e-3


def test_onnx_pads_for_a_strided_net(cli, users_module):
    users_module(
        "import torch, torch.nn.functional as F\nclass Blocks(torch.nn.Module):\n    def forward(self, image):\n"
        "        return (image + F.interpolate(F.avg_pool2d(image, 4), scale_factor=4)) / 2"
    )
    assert cli.json("export onnx --method mine:Blocks --out model.onnx")["error"] < 1e-6


def test_an_export_that_fails_its_check_writes_nothing(cli, users_module):
    users_module(
        "import torch\nclass Odd(torch.nn.Module):\n"
        "    def forward(self, image):\n        return image * (0.5 if torch.compiler.is_exporting() else 1)"
    )
    assert "differs from PyTorch" in cli.error("export onnx --method mine:Odd --out model.onnx")
    assert not Path("model.onnx").exists()


def test_an_export_replaces_a_file_only_on_request(cli, monkeypatch):
    write_png(Path("photo.png"), from_float(smooth_picture(20, 20), torch.uint8))
    cli(command := "export cube --method auto --image photo.png --out look.cube")
    assert "--overwrite" in cli.error(command)
    monkeypatch.setattr(onnx_model, "find_spec", lambda _: None)
    assert "[onnx]" in cli.error("export onnx --method auto --out look.cube --overwrite")
