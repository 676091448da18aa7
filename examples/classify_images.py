"""Classify every picture under a folder, and print a row of CSV for each. Needs Pillow.

    python examples/classify_images.py examples/digits.tflite examples/images examples/labels.txt

The model takes pictures as [batch, height, width, 1 or 3], with pixels from 0 to 1. For one that
was trained on another range, change the last line of `read_picture`.
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import tfpkg

BATCH = 256


def find_pictures(folder):
    """The files that Pillow should read, but not hidden ones such as macOS's `._name.png`."""
    suffixes = {
        suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN
    }
    paths = (path for path in folder.rglob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(path for path in paths if path.is_file())


def read_picture(path, height, width, channels):
    """A picture as it is displayed: upright, and on white where it is transparent."""
    with Image.open(path) as file:
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith("I;16"):  # convert() would clip these, and not scale them.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    picture = Image.alpha_composite(
        Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
    )
    picture = picture.convert("L" if channels == 1 else "RGB")
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BOX), np.float32)
    return pixels.reshape(height, width, channels) / 255


def classify(model, paths):
    """Each readable picture with its scores. The others are reported."""
    (spec,) = model.default_signature.inputs.values()
    for start in range(0, len(paths), BATCH):
        pictures = {}
        for path in paths[start : start + BATCH]:
            try:
                pictures[path] = read_picture(path, *spec.shape[1:])
            except (OSError, Image.DecompressionBombError) as error:
                print(f"cannot read {path}: {error}", file=sys.stderr)
        if pictures:
            (scores,) = model.predict(np.stack(list(pictures.values()))).values()
            yield from zip(pictures, scores, strict=True)


def main():
    """Exit with 1 if a picture could not be read."""
    parser = argparse.ArgumentParser(description="Classify every picture under a folder.")
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("labels", type=Path, help="the name of each class, one a line")
    args = parser.parse_args()
    labels = args.labels.read_text(encoding="utf-8-sig").strip().splitlines()
    if not (paths := find_pictures(args.folder)):
        sys.exit(f"there are no pictures under {args.folder}")

    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["picture", "label", "score"])
    classified = 0
    with tfpkg.load(args.model, quantize=True) as model:
        for path, scores in classify(model, paths):
            if len(scores) != len(labels):
                sys.exit(f"the model has {len(scores)} classes, but there are {len(labels)} labels")
            table.writerow([path, labels[scores.argmax()], f"{scores.max():.4f}"])
            classified += 1
    return int(classified < len(paths))


if __name__ == "__main__":
    sys.exit(main())
