"""UIE, White-Box and Distort-and-Recover against their authors' outputs, and on large and odd pictures."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit.imaging.encodings import to_lab
from benchkit.models.architectures import disrec, uie, whitebox
from benchkit.models.catalog import count_parameters, find_method
from benchkit.models.parts import dehazing, editor
from benchkit.models.parts.filters import FILTERS
from benchkit.models.tensorflow_files import their_shape
from benchkit.ops import from_float, resize, to_float
from benchkit.training.distortions import DISTORTIONS, colour_error, distorted
from tests.models.authors import entries, layout, write_data_file
from tests.models.perturbed import light, perturbed
from tests.pictures import pictures, read_codes, sample_photo

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def operators(shared, method):
    """Each entry, with its input."""
    listed = json.loads((shared / "golden/rival_operators.json").read_text())
    return [(each, read_codes(shared / "golden" / each["input"])) for each in listed if each["method"] == method]


def check(shared, case, output):
    kept = output[0, :, ::5, ::5] if output.ndim == 4 else output[0]
    gaps = (kept - torch.from_numpy(np.load(shared / "golden" / case["output"]))).abs()
    assert gaps.max() <= case["tolerance"] and gaps.mean() <= case.get("mean_tolerance", 1), case["output"]


def near(found, expected, tolerance=1e-4):
    assert found.flatten().tolist() == pytest.approx(np.ravel(expected).tolist(), abs=tolerance)


@pytest.mark.parametrize(("name", "count"), [("uie", 70_601), ("whitebox", 6_123_680), ("disrec", 188_371_276)])
@pytest.mark.slow
def test_the_published_sizes(name, count):
    with torch.device("meta"):
        assert count_parameters(find_method(name).build({})) == count


@pytest.mark.slow
def test_the_q_network_has_the_authors_layout(shared):
    with torch.device("meta"):
        shapes = [their_shape(each) for each in disrec.DisRec().q.parameters()]
    assert shapes == [tuple(each["shape"]) for each in layout(shared, "disrec")["tensors"]]


@pytest.mark.slow
def test_uies_editor(shared):
    for case, image in operators(shared, "uie"):
        check(shared, case, editor.develop(image, torch.tensor([case["sliders"]]), in_bands=True))
        if "airlight" in case:
            near(255 * editor.haze_of(editor.to_working(image)).airlight, case["airlight"], 1e-3)
        if "matrix" in case:
            near(editor.TO_WORKING, case["matrix"], 1e-9)


def test_uies_released_weights(shared):
    model = benchkit.load("uie", "fivek")
    for case in entries(shared, "uie"):
        image, thumbnail = read_codes(shared / "golden" / case["input"]), np.load(shared / "golden" / case["thumbnail"])
        assert torch.equal(from_float(model.look(image), torch.uint8)[0], torch.from_numpy(thumbnail))
        logits, value = model.consider(model.look(image))
        near(logits.softmax(2).amax(2), case["probabilities"])
        near(value, case["value"])
        near(model.plan_for(image), uie.as_sliders(torch.tensor(case["levels"])), 0)
        near(255 * editor.haze_of(editor.to_working(image)).airlight, case["airlight"], 1e-3)
        check(shared, case, model(image))


def test_uie_scores_as_its_authors_code_does(shared, cli):
    sample = shared / "data/fivek-dpe-sample"
    cli("prepare pairs --name sample --test-fraction 1", "--input", sample / "input", "--target", sample / "target")
    result = cli.json("run --method uie --weights fivek --dataset sample --metric psnr")
    assert result["mean"]["psnr"] == pytest.approx(22.91, abs=0.05)


def test_weights_of_a_split_that_nothing_prepares_ask_for_a_dataset(shared, cli):
    assert "pass --dataset" in cli.error("run --method uie --weights fivek", status=2)


def test_white_boxs_filters(shared):
    for case, image in operators(shared, "whitebox"):
        own = FILTERS[case["operator"]]
        near(parameters := own.bound(torch.tensor(case["raw"]).view(1, own.size, 1, 1)), case["parameters"], 1e-5)
        check(shared, case, own.apply(image * case["input_gain"], parameters))


@pytest.mark.slow
def test_white_box_from_its_authors_file(shared):
    model = benchkit.load("whitebox", write_data_file(Path(), layout(shared, "whitebox")))
    assert model.input_kind.encoding == "prophoto"
    for case in entries(shared, "whitebox"):
        image = read_codes(shared / "golden" / case["input"])
        check(shared, case, model(image))
        for step, expected in zip(model.plan_for(image), case["steps"], strict=True):
            chosen = step.shares.argmax()
            assert [*FILTERS][chosen] == expected["filter"]
            near(step.parameters[chosen], expected["parameters"])


def test_distort_and_recovers_operators(shared):
    for case, image in operators(shared, "disrec"):
        if case["operator"] == "action":
            output = disrec.apply_edit(disrec.as_edit(torch.tensor([case["action"]]), image), image)
        elif case["operator"] == "distortion":
            output = DISTORTIONS[case["distortion"]](image, case["factor"])
        else:
            output = disrec.histogram(to_lab(image[..., : case["crop"][0], : case["crop"][1]]), 20)
        check(shared, case, output)


@pytest.mark.parametrize("seed", range(3))
def test_a_distorted_photo_is_10_to_20_from_its_original(seed):
    photo = resize(sample_photo()[None], (24, 24))
    assert 10 <= colour_error(to_lab(distorted(photo, np.random.default_rng(seed))), to_lab(photo)) <= 20


@pytest.mark.parametrize("size", [(1, 1), (1, 700), (90, 2), (20, 34)])
@pytest.mark.parametrize("colour", [(0, 0, 0), (1, 1, 1), (0.5, 0, 0)])
def test_uies_editor_keeps_a_flat_picture_flat_and_neutral_sliders_change_nothing(size, colour):
    image = torch.tensor(colour).float().view(1, 3, 1, 1).expand(2, 3, *size)
    kept, moved = editor.develop(image, torch.stack([torch.zeros(12), torch.rand(12) * 2 - 1]))
    assert_close(kept, image[0], atol=0.02, rtol=0)
    assert_close(moved, moved[:, :1, :1].expand_as(moved), atol=2e-3, rtol=0)


def test_uies_bands_give_the_result_of_the_whole(monkeypatch):
    image, sliders = sample_photo()[None, :, ::4, ::4], torch.rand(1, 12) - 0.5
    whole = editor.develop(image, sliders)
    monkeypatch.setattr(editor, "BAND_PIXELS", 2000)
    monkeypatch.setattr(dehazing, "STRIP_VALUES", 2000)
    gaps = (editor.develop(image, sliders, in_bands=True).int() - whole.int()).abs()
    assert gaps.max() <= 1 and gaps.float().mean() < 0.001


def test_claritys_lattice_is_near_the_whole_disc(monkeypatch):
    image, sliders = resize(sample_photo()[None], (200, 1100)), torch.eye(12)[1:2] / 4
    found = editor.develop(image, sliders)
    monkeypatch.setattr(editor, "EXACT_RADIUS", 100)
    assert 0 < (found - editor.develop(image, sliders)).abs().mean() < 0.2 / 255


def test_a_batch_of_different_filters_equals_each_by_itself():
    images, chosen = pictures(len(FILTERS), 6, 7), torch.arange(len(FILTERS))
    parameters = [each.bound(torch.randn(len(FILTERS), each.size, 1, 1)) for each in FILTERS.values()]
    expected = [each.apply(images, parameters[at])[at] for at, each in enumerate(FILTERS.values())]
    assert_close(whitebox.Step(whitebox.shares_of(chosen), parameters).apply(images), torch.stack(expected))


def count_decisions(model, image):
    calls = []
    model.q.register_forward_hook(lambda *_: calls.append(1))
    return model(image), len(calls)


@pytest.mark.parametrize("seed", range(3))
def test_fresh_distort_and_recover_takes_every_step(seed):
    torch.manual_seed(seed)
    assert count_decisions(benchkit.load("disrec", **light("disrec") | {"steps": 50}), pictures(1, 9, 9))[1] == 50


def test_distort_and_recover_stops_when_no_action_would_help():
    model, image = perturbed("disrec"), pictures(2, 9, 9)
    model.q[-1].bias -= 10
    assert_close(count_decisions(model, image), (image, 1))


def test_the_copy_that_it_decides_on_is_the_same_in_bands():
    image = from_float(torch.rand(1, 3, 700, 900), torch.uint8)
    expected = torch.nn.functional.interpolate(to_float(image), (16, 16), mode="bilinear", antialias=True)
    assert_close(disrec.shrunk(image, 16), expected, atol=0.501 / 255, rtol=0)


@pytest.mark.parametrize(("name", "cause"), [("uie", "windows"), ("disrec", "export cube")])
def test_what_cannot_be_exported_is_refused_in_a_line(cli, name, cause):
    benchkit.save(perturbed(name), "own.safetensors", name, **light(name))
    assert cause in cli.error("export onnx --weights own.safetensors --out model.onnx")
