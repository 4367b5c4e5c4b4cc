import torch

import multibox
from multibox.nets.network import Scored
from multibox.training.start import Start
from multibox.zoo.resolve import WEIGHTS


def test_the_built_in_model_finds_voc_objects(data):
    assert multibox.evaluate(data / "voc07_sample", model="objects", split="test", protocol="voc").map > 0.55


def test_each_map_of_the_built_in_model_finds_something(data):
    detector = multibox.load("objects")
    outputs = [detector.raw(path) for path in sorted((data / "voc07_sample/JPEGImages").iterdir())[:30]]
    assert {int(index) for raw in outputs for index in raw.map_index[raw.scores.max(1) > 0.6]} == {0, 1, 2}


def test_fine_tuning_starts_from_the_model_that_detects(blocks):
    network, detector = Start("objects").source, multibox.load("objects")
    assert network.spec == detector.spec
    stored, live = (
        each.raw(blocks / "images/00.png") for each in (detector, multibox.Detector(Scored(network), network.spec))
    )
    torch.testing.assert_close(stored.scores, live.scores, atol=0.01, rtol=0)


def test_the_built_in_weights_stay_under_10_mb():
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) < 10**7
