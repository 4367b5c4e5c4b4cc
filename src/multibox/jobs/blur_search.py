"""How `blur` looks for what to hide: harder than `detect` does, since a miss costs more than a needless mask."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from multibox.boxes.geometry import area
from multibox.boxes.suppression import group
from multibox.detections import Detections
from multibox.detector import Detector
from multibox.media.views import PASS_RATIO

MAX_DETECTIONS = 100_000  # no crowd may reach it
PICTURES, VIDEOS = (1024, 2560), (640, 1920)  # each is searched at its own size, within this range

# Small faces score low and a needless small mask costs little, so thresholds rise with a box's side in the network's
# pixels. They are shares of the model's own threshold; `python -m benchmarks.blur tune` compares others.
SIDES, SHARES = (20, 160), (0.27, 0.8)  # in the model's usual look at the picture
CLOSE_SIDES, CLOSE_SHARES = (32, 128), (0.27, 1.25)  # in closer looks, where any large patch of skin seems a face


class Search:
    """A detector with the settings for hiding. A `confidence` that is given holds for boxes of every size."""

    def __init__(
        self,
        detector: Detector,
        confidence: float | None = None,
        size: int | None = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        spec = detector.spec
        spec.class_ids(classes)  # wrong options stop the job before anything is written
        spec.adjusted(size=size)
        self.detector = detector.adjusted(max_detections=MAX_DETECTIONS)
        self.size, self.classes = size, classes
        self.sure = max(spec.confidence, spec.threshold(confidence))
        self.levels, self.close_levels = (
            [min(share * self.sure, 1) if confidence is None else confidence for share in shares]
            for shares in (SHARES, CLOSE_SHARES)
        )

    def size_for(self, longer_side: int, sizes: tuple[int, int]) -> int:
        """Only a model that is made for several scales is run at more than its own size unasked."""
        rule = self.detector.spec.input
        fitted = min(max(longer_side, sizes[0]), sizes[1]) if rule.coarse_size else 0
        return self.size or max(fitted, rule.size)

    def find(self, looks: Iterable[np.ndarray], sizes: tuple[int, int], worker: bool = False) -> Detections:
        """All that shows in any of the RGB arrays of one picture, best first."""
        found = Detections.concatenate([part for pixels in looks for part in self._passes(pixels, sizes, worker)])
        found = found[(-found.confidence).argsort(kind="stable")]
        owner = group(found.xyxy, found.class_id, self.detector.spec.suppression.iou, MAX_DETECTIONS, complete=False)
        return found[owner == np.arange(len(owner))]

    def _passes(self, pixels: np.ndarray, sizes: tuple[int, int], worker: bool) -> Iterator[Detections]:
        longer, usual = max(pixels.shape[:2]), self.detector.spec.input.size
        size = self.size_for(longer, sizes)
        plan = [(self.detector.adjusted(size=min(size, usual)), SIDES, self.levels)]
        while size > usual:
            plan.append((self.detector.adjusted(size=size, coarse=False), CLOSE_SIDES, self.close_levels))
            size //= PASS_RATIO
        for detector, sides, levels in plan:
            found = detector.result(pixels, levels[0], classes=self.classes, worker=worker).detections
            side = np.sqrt(area(found.xyxy)) * detector.spec.input.size / longer
            least = np.interp(np.log(side.clip(1)), np.log(sides), levels)
            yield found[found.confidence >= least.astype(np.float32)]
