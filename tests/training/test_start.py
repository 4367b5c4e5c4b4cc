import pytest
import torch

from multibox.errors import UsageError
from multibox.labels.dataset import Dataset
from multibox.nets.checkpoint import save_checkpoint
from multibox.nets.families import build
from multibox.training.freezing import early_layers
from multibox.training.recipe import RECIPES, Recipe
from multibox.training.start import Start


@pytest.fixture
def started(sample):
    def start(recipe, classes=("a",), keypoints=(), **settings):
        recipe = recipe.changed(settings)
        return Start(recipe.model).network(recipe, Dataset(classes, keypoints, splits={"all": [sample("a.jpg")]}))

    return start


@pytest.mark.parametrize(("family", "options"), [("face", {"keypoints": []}), ("ssd300", {"width": 0.05})])
def test_boxes_and_known_classes_keep_their_outputs(started, tmp_path, family, options):
    source = build(family, classes=["cat", "dog", "hen"], size=64, **options).eval()
    save_checkpoint(tmp_path / "source.pt", source)
    network = started(RECIPES[family], ("hen", "fox"), model=str(tmp_path / "source.pt")).eval()
    images = 255 * torch.rand(1, 3, 64, 64)
    (old_logits, old_offsets), (logits, offsets) = source(images), network(images)
    torch.testing.assert_close(offsets, old_offsets)
    torch.testing.assert_close(logits[..., -2], old_logits[..., -1])
    torch.testing.assert_close(logits[..., -1], old_logits[..., -3:].mean(-1))


def test_keypoints_go_by_name(started):
    source, network = Start("face").source, started(RECIPES["face"], ("face",), ("chin", "left_eye")).eval()
    images = 255 * torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(network(images)[1][..., 6:8], source(images)[1][..., 6:8])


@pytest.mark.parametrize(
    ("settings", "boxes"), [({}, 8732), ({"ratios": []}, 3880), ({"maps": 3}, 9542), ({"atrous": False}, 8732)]
)
def test_the_ablations_reach_the_network(started, settings, boxes):
    network = started(RECIPES["ssd300"], width=0.05, pretrained=False, **settings)
    assert network(torch.zeros(1, 3, 300, 300))[0].shape == (1, boxes, 2)
    assert any(getattr(layer, "dilation", 1) == (6, 6) for layer in network.modules()) == settings.get("atrous", True)


def test_any_timm_backbone_starts_the_pyramid(started):
    network = started(Recipe(), model="resnet10t", pretrained=False)
    assert network.options["backbone"] == "resnet10t.c3_in1k"
    assert network(torch.zeros(2, 3, 64, 96))[0].shape == (2, 126, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "nothing.pt"}, "There is no model"),
        ({"model": "resnet18.no_such_tag"}, "There is no model"),
        ({"model": "blazeface-short"}, "can be run but not trained"),
        ({"model": "test_vit", "pretrained": False}, "cannot be a backbone"),
        ({"model": "face", "maps": 3}, "maps is for ssd300"),
        ({"model": "face", "matching": "overlap"}, "paper's matching is for ssd300"),
    ],
)
def test_a_start_that_cannot_work_is_refused(started, settings, message):
    with pytest.raises(UsageError, match=message):
        started(Recipe(), **settings)


def test_freezing_stops_at_the_stride():
    network = build("face")
    frozen = {weight for layer in early_layers(network, 4, torch.device("cpu")) for weight in layer.parameters()}
    assert frozen == set(network.backbone.stem.parameters())
