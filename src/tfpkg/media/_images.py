"""A picture as it is displayed, in a model's size, layout and range."""

from __future__ import annotations

import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np

from tfpkg._metadata import Normalization
from tfpkg._native.arrays import Array
from tfpkg.errors import InvalidArgumentError
from tfpkg.media._files import MediaFile, library
from tfpkg.media._target import Target, spanning

MAX_PIXELS = 8192 * 8192  # As they are decoded, which for a JPEG may be a fraction of them.
_LARGE_PIXELS = MAX_PIXELS // 16  # Threads decode larger pictures one at a time.
_PIXELS = (0, 255)
_NO_RANGE = "its samples have no fixed range; save it with 8 or 16 unsigned bits"
_FEW_ROWS = "it is cut short, with fewer rows than its header says"
# TIFF's tags.
_SUBFILE_TYPE, _BITS, _PHOTOMETRIC, _SAMPLES_A_PIXEL, _PLANES = 254, 258, 262, 277, 284
_SAMPLE_FORMAT, _WHITE_IS_ZERO = 339, 0
# PNG: where the bit depth and the first chunk are, each colour type's channels, and for each pass
# of an interlaced picture its first column, their step, its first row and their step.
_PNG_DEPTH, _PNG_CHUNKS, _PNG_CHANNELS = 24, 8, {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_INTERLACED = [(0, 8, 0, 8), (4, 8, 0, 8), (0, 4, 4, 8), (2, 4, 0, 4), (0, 2, 2, 4), (1, 2, 0, 2)]
_INTERLACED += [(0, 1, 1, 2)]
_MODES = {1: "L", 3: "RGB"}  # By the number of channels.
_USUAL_RANGES = ((0, 1), (-1, 1), _PIXELS)
# A JPEG is decoded at a fraction of its size, but at no less than this many times the input's.
_DRAFT_MARGIN = 3
_ORIENTATION = 0x0112  # The EXIF tag. For each of its values, what sets the picture upright:
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def layout(shape: tuple[int | None, ...] | None) -> str | None:
    """A letter for each axis (batch, height, width, channels), if a shape can be a picture's."""
    for axes in ("bhwc", "bchw", "hwc", "bhw", "chw", "hw"):
        if shape is not None and len(axes) == len(shape):
            sizes = dict(zip(axes, shape, strict=True))
            # With fewer than four axes, a first axis that is 1 or open is usually a batch.
            is_batch = shape[0] == 1 or (shape[0] is None and shape[1] is not None)
            if len(axes) < 4 and is_batch != ("b" in axes):
                continue
            if sizes.get("c", 1) in _MODES and 1 not in (sizes["h"], sizes["w"]):
                return axes
    return None


class ImageReader:
    """Reads pictures for one input. Threads may share a reader."""

    def __init__(self, target: Target) -> None:
        self._target = target
        axes = layout(target.spec.shape)
        if axes is None or target.about.content == "audio":
            raise InvalidArgumentError(
                f"{target.name} takes {target.spec}, which is not a picture: one has a height, a "
                "width, and 1 or 3 channels"
            )
        self._axes = axes
        sizes = dict(zip(axes, target.spec.shape or (), strict=True))
        self._width, self._height, self._channels = sizes["w"], sizes["h"], sizes.get("c") or 1
        # As in MediaPipe, the metadata's mean and std are not for a uint8 input.
        is_raw = target.stored_dtype == np.uint8 and target.normalize is None
        stated = None if is_raw else target.normalization(_PIXELS, self._channels)
        self._normalization = stated or _implied(target)
        self._one_large_picture = threading.Lock()
        self._pillow = library("PIL.Image")

    def read(self, file: MediaFile) -> Array:
        """The picture, as a batch of one where the input has a batch axis."""
        with file.decoding("picture") as stream, ExitStack() as turn:
            picture = self._open(stream)
            if picture.width * picture.height > _LARGE_PIXELS:
                turn.enter_context(self._one_large_picture)
            # Each step's result takes the place of the last, so that few copies are alive.
            picture.load()  # A TIFF turns itself upright here, and drops its tag.
            if picture.format == "PNG":
                _require_every_row(picture, stream)
            upright = _TURNS.get(picture.getexif().get(_ORIENTATION))
            picture = self._eight_bits(picture)
            if upright:  # Not exif_transpose, which fails to write some cameras' other tags back.
                picture = picture.transpose(self._pillow.Transpose[upright])
            if picture.has_transparency_data:
                picture = picture.convert("RGBA")
                picture = self._on_white(picture)
            picture = picture.convert(_MODES[self._channels])
            size = (self._width or picture.width, self._height or picture.height)
            pixels = np.atleast_3d(picture.resize(size, self._pillow.Resampling.BILINEAR))
            del picture
            values = self._target.encode(pixels, self._normalization)
        if "c" not in self._axes:
            values = values[..., 0]
        elif not self._axes.endswith("c"):
            values = np.ascontiguousarray(np.moveaxis(values, -1, 0))
        return values[None] if "b" in self._axes else values

    def windows(self, file: MediaFile) -> Iterator[Array]:
        """The picture as the only window."""
        return iter([self.read(file)])

    def _open(self, stream: IO[bytes]) -> Any:
        """A picture that is not yet decoded, if its header says that it may be."""
        too_large = f"it is over the limit of {MAX_PIXELS:,} pixels; scale it down, or cut it up"
        try:
            picture = self._pillow.open(stream)
        except self._pillow.UnidentifiedImageError:  # Its message shows only the stream's repr.
            raise ValueError("the picture's header is damaged, or of an unknown kind") from None
        except (self._pillow.DecompressionBombError, self._pillow.DecompressionBombWarning):
            raise ValueError(too_large) from None
        if self._width and self._height:
            side = _DRAFT_MARGIN * max(self._width, self._height)  # The picture may yet be turned.
            picture.draft(None, (side, side))
        if picture.width * picture.height > MAX_PIXELS:
            raise ValueError(too_large)
        if picture.format == "TIFF":
            _refuse_odd_tiff(picture)
        if picture.mode in ("I", "F") and (picture.mode, picture.format) != ("I", "PPM"):
            raise ValueError(_NO_RANGE)
        return picture

    def _eight_bits(self, picture: Any) -> Any:
        """Pillow's own conversion would clip wide samples, and not scale them."""
        if not picture.mode.startswith("I"):
            return picture
        tags = getattr(picture, "tag_v2", {})
        white = 2 ** tags.get(_BITS, [16])[0] - 1
        greys = np.rint(np.arange(white + 1) * 255 / white).astype(np.uint8)
        if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:  # Pillow inverts only narrower samples.
            greys = greys[::-1]
        if "transparency" in picture.info:
            greys[picture.info["transparency"]] = 255
        return self._pillow.fromarray(greys[np.asarray(picture)])

    def _on_white(self, picture: Any) -> Any:
        white = self._pillow.new("RGB", picture.size, "white")
        white.paste(picture, mask=picture)
        return white


def _refuse_odd_tiff(picture: Any) -> None:
    """Refuse what Pillow opens and then misreads."""
    tags = picture.tag_v2
    if set(tags.get(_SAMPLE_FORMAT, [1])) != {1}:
        raise ValueError(_NO_RANGE)
    if tags.get(_SUBFILE_TYPE, 0) & 1:
        raise ValueError("its first picture is a preview, as in a raw photo; export it as PNG")
    in_planes = tags.get(_PLANES) == 2 and tags.get(_SAMPLES_A_PIXEL, 1) > 1
    if in_planes and (picture.mode not in ("RGB", "RGBA", "CMYK") or set(tags[_BITS]) != {8}):
        raise ValueError("its channels are in planes that cannot be read; save it interleaved")
    # Pillow leaves black whatever no strip covers.
    covered = sum((x1 - x0) * (y1 - y0) for _, (x0, y0, x1, y1), *_ in picture.tile)
    planes = len(picture.mode) if in_planes and not picture.use_load_libtiff else 1
    if covered < picture.width * picture.height * planes:
        raise ValueError(_FEW_ROWS)


def _require_every_row(png: Any, stream: IO[bytes]) -> None:
    """Where a PNG's data ends cleanly but too soon, Pillow leaves the other rows as zeros."""
    width, height = png.size
    passes = _INTERLACED if png.info.get("interlace") else [(0, 1, 0, 1)]
    if len(passes) == 1 and any(png.crop((0, height - 1, width, height)).tobytes()):
        return
    stream.seek(_PNG_DEPTH)
    depth, colour_type = stream.read(2)
    bits = depth * _PNG_CHANNELS[colour_type]
    sizes = [(len(range(x, width, dx)), len(range(y, height, dy))) for x, dx, y, dy in passes]
    # Each row of whole bytes follows a byte that names its filter.
    lacking = sum(rows * (1 + (bits * columns + 7) // 8) for columns, rows in sizes if columns)
    inflater = zlib.decompressobj()
    for piece in _png_data(stream):
        lacking -= len(inflater.decompress(piece, lacking))
        if not lacking:
            return
    raise ValueError(_FEW_ROWS)


def _png_data(stream: IO[bytes]) -> Iterator[bytes]:
    """The deflated rows, in pieces so small that none inflates to much."""
    stream.seek(_PNG_CHUNKS)
    while header := stream.read(8):
        end = stream.tell() + int.from_bytes(header[:4])
        while header.endswith(b"IDAT") and (piece := stream.read(min(end - stream.tell(), 8192))):
            yield piece
        stream.seek(end + 4)  # Past the chunk's checksum.


def _implied(target: Target) -> Normalization:
    """What the input's type says about its range. A float's says nothing."""
    if not target.takes_reals and np.iinfo(target.dtype).max >= _PIXELS[1]:
        return spanning(_PIXELS, _PIXELS)
    if (scaling := target.spec.quantization) and target.stored_dtype in (np.uint8, np.int8):
        limits = np.iinfo(target.stored_dtype)
        ends = scaling.scales[0] * (np.array([limits.min, limits.max]) - scaling.zero_points[0])
        # A uint8 input is the pixels themselves. An int8 input is those less 128, unless the model
        # was calibrated on values of another kind, such as ImageNet's.
        usual = any(np.allclose(ends, r, 0, 0.01 * (r[1] - r[0])) for r in _USUAL_RANGES)
        if usual or target.stored_dtype == np.uint8:
            return spanning(_PIXELS, ends)
    raise InvalidArgumentError(
        f"{target.name} takes {target.spec}, and the model does not say what range its pixels "
        "have; give the range that it was trained on as --normalize 0,1 or -1,1 or 0,255 or "
        "imagenet (in Python, normalize=(0, 1))"
    )
