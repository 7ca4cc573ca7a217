from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import PyOpenColorIO as ocio
import pytest
import torch

import benchkit
from benchkit.experiments.speed_trial import Trial, measure
from benchkit.imaging.files import read_image
from benchkit.models import onnx_files
from benchkit.ops import from_float, resize, to_float
from tests.models.perturbed import with_own_weights
from tests.pictures import sample_photo, smooth_picture, write_png

REAL_TIME = [
    "auto",
    "lut3d",
    "bilateralops",
    "neurop",
    "csrnet",
    "adaint",
    "hdrnet",
    "upe",
    "seplut",
    "sablut",
    "svdlut",
]


@pytest.fixture
def photo():
    write_png(Path("photo.png"), sample_photo())


@pytest.mark.parametrize(
    ("options", "levels"),
    [
        ("lut3d", 1),
        ("auto --input-exposure -1", 1),
        ("neurop --weights fivek-lite", 1),
        ("csrnet --weights own.safetensors", 2),
    ],
)
def test_opencolorio_applies_a_cube_as_enhance_does(cli, photo, request, options, levels):
    if options.startswith(("lut3d", "neurop")):
        request.getfixturevalue("shared")
    with_own_weights("csrnet", encoding="prophoto")
    exported = cli.json(f"export cube --image photo.png --out look.cube --tolerance {levels} --method {options}")
    cli(f"enhance photo.png --out out --method {options}")
    ocio.ClearAllCaches()
    assert Path("look.cube").read_text().startswith("LUT_3D_SIZE")
    for interpolation in (ocio.INTERP_LINEAR, ocio.INTERP_TETRAHEDRAL):
        transform = ocio.FileTransform(exported["path"], interpolation=interpolation)
        pixels = np.array(to_float(read_image(Path("photo.png"))).permute(1, 2, 0).numpy(), order="C")
        ocio.Config.CreateRaw().getProcessor(transform).getDefaultCPUProcessor().applyRGB(pixels)
        gap = 255 * torch.from_numpy(pixels).permute(2, 0, 1).clamp(0, 1) - read_image(Path("out/photo.png"))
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


def applied(cube, pixels):
    ocio.ClearAllCaches()
    transform = ocio.FileTransform(str(Path(cube).resolve()), interpolation=ocio.INTERP_LINEAR)
    colours = np.array(to_float(pixels).permute(1, 2, 0).numpy(), order="C")
    ocio.Config.CreateRaw().getProcessor(transform).getDefaultCPUProcessor().applyRGB(colours)
    return torch.from_numpy(colours).permute(2, 0, 1)


def test_a_cube_needs_no_photo_only_if_every_photo_gets_the_same_edit(cli):
    assert "--image" in cli.error("export cube --out look.cube --method auto", status=2)
    model = benchkit.load("lut3d", adaptive=False)
    model.luts.data[0] = model.luts.data[0] ** 1.5
    benchkit.save(model, "fixed.safetensors", "lut3d", adaptive=False)
    assert cli.json("export cube --out look.cube --weights fixed.safetensors")["photos"] == []
    pixels = smooth_picture(20, 30)
    assert (applied("look.cube", pixels) - benchkit.enhance(pixels, weights="fixed.safetensors")).abs().max() < 1e-4


def test_a_folders_cube_is_the_mean_of_its_photos_and_says_how_far_they_lie(cli):
    Path("shoot").mkdir()
    command = "export cube --method auto --image shoot --out look.cube --overwrite"
    assert "no photos" in cli.error(command)
    pictures = {
        Path(f"shoot/{gain}.png"): from_float(smooth_picture(40, 60) * gain, torch.uint8) for gain in (0.5, 0.9, 1)
    }
    for path, pixels in pictures.items():
        write_png(path, pixels)
        cli(f"export cube --method auto --image {path} --out {path.stem}.cube")
    assert f"furthest for {Path('shoot/0.5.png')}" in cli(command)
    for each, (path, pixels) in zip(cli.json(command)["photos"], pictures.items(), strict=True):
        mean = torch.stack([applied(f"{other.stem}.cube", pixels) for other in pictures]).mean(0)
        assert (applied("look.cube", pixels) - mean).abs().max() < 1e-5 and Path(each["source"]) == path
        gaps = 255 * (mean.clamp(0, 1) - benchkit.enhance(to_float(pixels), "auto")).abs()
        assert (each["mean"], each["largest"]) == pytest.approx((gaps.mean().item(), gaps.max().item()), abs=0.01)
    Path("shoot/cut.png").write_bytes(path.read_bytes()[:99])
    assert "cut.png is truncated" in cli.error(command)


@pytest.mark.parametrize("method", REAL_TIME)
def test_onnx_runtime_gives_what_enhance_does_at_other_sizes_and_for_batches(cli, photo, method):
    options = with_own_weights(method, **{"encoding": "prophoto", "exposure": -1.5} if method == "bilateralops" else {})
    assert cli.json(f"export onnx --out model.onnx {options}")["takes_batches"]
    model = onnx.load("model.onnx")
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""} and b"benchkit/" not in Path("model.onnx").read_bytes()
    session = onnxruntime.InferenceSession("model.onnx")
    enhance = benchkit.enhancer(method, "own.safetensors")
    for size, gains in [((97, 256), [1, 0.3, 0.6, 0.8]), ((1100, 1000) if method == "auto" else (640, 481), [1])]:
        images = torch.cat([resize(read_image(Path("photo.png"))[None], size) * gain for gain in gains]).contiguous()
        [output] = session.run(["enhanced"], {"image": images.numpy()})
        assert (torch.from_numpy(output) - torch.stack([*map(enhance, images)])).abs().max() < 1e-3


def test_a_model_that_fixes_its_batch_is_exported_for_one_picture(cli, users_module):
    users_module(
        "import torch\nclass Each(torch.nn.Module):\n    def forward(self, image):\n"
        "        return torch.stack([image[index] / 2 for index in range(len(image))])"
    )
    assert "fixes the batch size" in cli("export onnx --method mine:Each --out model.onnx")
    assert onnxruntime.InferenceSession("model.onnx").get_inputs()[0].shape == [1, 3, "height", "width"]


def test_speed_times_an_onnx_file_under_its_own_name(cli):
    def write(name, shape):
        image, result = (onnx.helper.make_tensor_value_info(each, onnx.TensorProto.FLOAT, shape) for each in "xy")
        gains = onnx.numpy_helper.from_array(np.ones((3, 1, 1), np.float32), "gains")
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node("Mul", ["x", "gains"], ["y"])], "g", [image], [result], [gains]
        )
        onnx.save(onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 20)]), name)

    write("gains.onnx", [1, 3, 48, "width"])
    [timed] = cli.json("speed --resolution 64x48 --method", Path("gains.onnx").resolve())
    assert (timed["method"], timed["parameters"], timed["by_default"]) == ("gains.onnx", 3, False)
    assert timed["cost"]["backend"] == f"onnxruntime {onnxruntime.__version__}" and timed["cost"]["peak_bytes"]
    assert "gains.onnx" in cli("report speed --out report") + Path("report/speed.md").read_text("utf-8")
    with pytest.raises(benchkit.BenchkitError, match=r"takes only \(1, 3, 48, any\)"):
        measure(
            Trial(method="gains.onnx", width=9, height=9, device="cpu", backend="", threads=torch.get_num_threads())
        )
    Path("cut.onnx").write_bytes(Path("gains.onnx").read_bytes()[:50])
    assert "damaged" in cli.error("speed cut.onnx") and "not a file" in cli.error("speed missing.onnx")
    for options in ("gains.onnx --backend reference", "gains.onnx --set model.size=9", "--weights gains.onnx"):
        assert "onnx" in cli.error(f"speed {options}", status=2).lower()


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
    monkeypatch.setattr(onnx_files, "find_spec", lambda _: None)
    assert "[onnx]" in cli.error("export onnx --method auto --out look.cube --overwrite")
