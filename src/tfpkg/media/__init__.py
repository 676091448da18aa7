"""Pictures and sound files as a model's input. Decoding needs the extra `tfpkg[media]`."""

from __future__ import annotations

from collections.abc import Iterator

from tfpkg._metadata import Normalization
from tfpkg._native.arrays import Array
from tfpkg.media._files import MediaFile, Source
from tfpkg.media._images import ImageReader
from tfpkg.media._sound import SoundReader
from tfpkg.media._target import Normalize, Target
from tfpkg.model import Model

__all__ = ["Normalization", "read", "windows"]


def read(
    source: Source,
    model: Model,
    *,
    input: str | None = None,
    normalize: Normalize | None = None,
    sample_rate: int | None = None,
) -> Array:
    """A picture or a sound, in the shape, type and range that the model's input takes.

    A sound that is longer than the input gives a row for each window, as `model.predict` takes.

    Args:
        source: A path, the file's bytes, or a file open in binary mode.
        model: A loaded model, whose default signature is meant.
        input: Which input to fill, if there are several.
        normalize: The range of values that the model takes, as `(low, high)`, `"imagenet"` or a
            `Normalization`. The default is what the model's metadata says.
        sample_rate: The rate that the model takes, in Hz. The default is from its metadata.
    """
    file = MediaFile(source)
    return _reader(file, Target(model, input, normalize, sample_rate)).read(file)


def windows(
    source: Source,
    model: Model,
    *,
    input: str | None = None,
    normalize: Normalize | None = None,
    sample_rate: int | None = None,
) -> Iterator[Array]:
    """Yield an array for each call, as `model.map` takes: a sound's windows, or one picture.

    A sound is decoded as its windows are needed. The arguments are those of `read`.
    """
    file = MediaFile(source)
    return _reader(file, Target(model, input, normalize, sample_rate)).windows(file)


def _reader(file: MediaFile, target: Target) -> ImageReader | SoundReader:
    return ImageReader(target) if file.kind() == "picture" else SoundReader(target)
