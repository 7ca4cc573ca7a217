import pytest
import torch
from torch import nn

from benchkit.errors import BenchkitError
from benchkit.models.parts import vgg
from benchkit.models.parts.vgg import VGG16, VGG19
from benchkit.storage import file_digest
from tests.models.seeded_vgg import use_seeded_vgg


def as_published(state, stages):
    """Layer by layer, so that the file's numbering is PyTorch's own."""
    layers, inputs = [], 3
    for count, width in zip(stages, vgg.WIDTHS, strict=True):
        for _ in range(count):
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()]
            inputs = width
        layers.append(nn.MaxPool2d(2))
    linear = nn.Sequential(nn.Linear(49 * inputs, vgg.CODE_LENGTH))
    network = nn.ModuleDict({"features": nn.Sequential(*layers), "classifier": linear})
    network.load_state_dict(state)
    return network


def normalised(image):
    return ((image.movedim(1, 3) - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])).movedim(
        3, 1
    )


def test_features_are_taken_before_the_relu(tmp_path, monkeypatch):
    layers = as_published(use_seeded_vgg(VGG19, tmp_path, monkeypatch), (2, 2, 4, 4, 4)).features
    image = torch.rand(2, 3, 37, 16)
    found = vgg.features(VGG19, image, ["conv1_1", "conv3_4", "conv5_1"])
    torch.testing.assert_close(found, [layers[:end](normalised(image)) for end in (1, 17, 29)])
    assert not any(maps.requires_grad for maps in found)


def test_the_code_is_the_first_linear_layer(tmp_path, monkeypatch):
    network = as_published(use_seeded_vgg(VGG16, tmp_path, monkeypatch), (2, 2, 3, 3, 3))
    image = torch.rand(1, 3, 224, 224)
    found = vgg.code(image, vgg.read_weights(VGG16, VGG16.find(), tuple(vgg.layers_of(VGG16)), image.device))
    torch.testing.assert_close(found, network.classifier(network.features(normalised(image)).flatten(1)))


def test_vgg16_has_its_published_size():
    shapes = [torch.Size(layer.shape) for layer in vgg.layers_of(VGG16).values()]
    assert sum(shape.numel() + shape[0] for shape in shapes) == 117_479_232


def test_another_network_and_a_small_picture_are_refused(tmp_path, monkeypatch):
    use_seeded_vgg(VGG16, tmp_path, monkeypatch)
    monkeypatch.setenv(VGG19.variable, str(tmp_path / "VGG-16.safetensors"))
    with pytest.raises(BenchkitError, match=r"does not hold VGG-19's layer features\.16; set BENCHKIT_VGG19_WEIGHTS"):
        vgg.features(VGG19, torch.rand(1, 3, 16, 16), ["conv5_1"])
    with pytest.raises(BenchkitError, match="needs 16 pixels a side"):
        vgg.features(VGG16, torch.rand(1, 3, 15, 40), ["conv5_1"])


def test_a_network_comes_from_the_mirror_and_its_copy_is_checked(tmp_path, monkeypatch):
    file = tmp_path / "mirror/download.pytorch.org/models" / VGG16.file
    file.parent.mkdir(parents=True)
    torch.save({"weight": torch.ones(2)}, file)
    monkeypatch.setenv("BENCHKIT_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.delenv(VGG16.variable, raising=False)
    with pytest.raises(BenchkitError, match="does not have the expected checksum"):
        VGG16.find()
    network = VGG16._replace(sha256=file_digest(file))
    copy = network.find()
    assert network.read(copy)["weight"].tolist() == [1, 1]
    copy.write_bytes(copy.read_bytes()[:-1])
    with pytest.raises(BenchkitError, match="damaged"):
        network.read(network.find())
