"""Gather the training pictures of `face` in one COCO folder, with every 16th WIDER picture held out.

python recipes/face_data.py OUT --labels face_labels.json.gz --wider WIDER --voc VOC2007 VOC2012 [--unlabelled DIR...]
"""

import argparse
import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from gathering import Labelled, box, partly_labelled, pictures_in, write_folder

import multibox
from multibox.labels.dataset import Sample
from multibox.labels.readers import read_dataset
from multibox.spec import FACE_KEYPOINTS

HOLD_OUT_EVERY = 16
SURE = 0.55  # the built-in model's faces place the crops in unlabelled photos, and must nearly all be right


def labelled_pictures(labels: Path, wider: Path, voc_folders: list[Path]) -> Iterator[Labelled]:
    """Those of the label file, then WIDER's other training pictures, which have boxes but no keypoints."""
    content = json.loads(gzip.decompress(labels.read_bytes()))
    official = {sample.image.name: sample for sample in read_dataset(wider).split("train") if sample.image.exists()}
    voc = {sample.image.name: (sample, data) for data in map(read_dataset, voc_folders) for sample in data.samples}
    boxes = defaultdict(list)
    for entry in content["annotations"]:
        boxes[entry["image_id"]].append(entry)
    for image in content["images"]:
        name, faces = Path(image["file_name"]).name, boxes[image["id"]]
        if name in official:
            yield _of_wider(official.pop(name))._replace(boxes=faces)
            continue
        sample, data = voc[name]
        # The model that labelled these missed some faces, so no part of a person counts as background.
        people = sample.boxes.xyxy[sample.boxes.class_id == data.classes.index("person")]
        yield Labelled(sample.image, sample.width, sample.height, faces + [box(xyxy, ignored=True) for xyxy in people])
    yield from map(_of_wider, official.values())


def _of_wider(sample: Sample) -> Labelled:
    faces = [box(xyxy, ignored=ignored) for xyxy, ignored in zip(sample.boxes.xyxy, sample.crowd, strict=True)]
    is_held_out = zlib.crc32(sample.image.name.encode()) % HOLD_OUT_EVERY == 0  # by name, so that it stays held out
    return Labelled(
        sample.image, sample.width, sample.height, [f for f in faces if min(f["bbox"][2:]) > 0], is_held_out
    )


def photos_with_faces(folders: list[Path]) -> Iterator[Labelled]:
    files = pictures_in(folders)
    for file, found in zip(files, multibox.load("face").batch(files, SURE), strict=True):
        if len(found):
            yield partly_labelled(file, map(box, found.xyxy))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--labels", type=Path, required=True)
    parser.add_argument("--wider", type=Path, required=True)
    parser.add_argument("--voc", type=Path, nargs="+", required=True)
    parser.add_argument("--unlabelled", type=Path, nargs="+", default=[])
    given = parser.parse_args()
    pictures = chain(labelled_pictures(given.labels, given.wider, given.voc), photos_with_faces(given.unlabelled))
    write_folder(given.out, pictures, ["face"], FACE_KEYPOINTS)


if __name__ == "__main__":
    main()
