"""A sound at a model's sample rate, in windows of its input's length."""

from __future__ import annotations

import io
import os
import struct
import sys
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from tfpkg._native.arrays import Array
from tfpkg._util.counts import check_count
from tfpkg.errors import InvalidArgumentError
from tfpkg.media._files import MediaFile, library
from tfpkg.media._target import Target, spanning

_SAMPLES = (-1, 1)
_BLOCK_SECONDS = 2
_BLOCK_FRAMES = 1 << 16
_HIGHEST_RATE = 1_000_000  # The resampler's memory grows with the ratio of the rates.
# By a file's first bytes: where its chunks begin, a chunk's header, the chunks' alignment, and
# the name of the chunk with the samples.
_CONTAINERS = {
    b"RIFF": (12, "<4sI", 2, b"data"),
    b"RF64": (12, "<4sI", 2, b"data"),
    b"RIFX": (12, ">4sI", 2, b"data"),
    b"FORM": (12, ">4sI", 2, b"SSND"),
    b"caff": (8, ">4sQ", 1, b"data"),
}


class SoundReader:
    """Reads sounds for one input."""

    def __init__(self, target: Target) -> None:
        self._target, self._channels = target, target.about.channels or 1
        shape = list(target.spec.shape or ())
        self._has_batch = len(shape) > 1 and shape[0] in (1, None) and shape[1] != self._channels
        if self._has_batch:
            shape[0] = 1
        time, *rest = shape[self._has_batch :] or [0]
        # Channels are interleaved, whether or not they have an axis of their own.
        samples = time and time * (self._channels if rest else 1)
        if (
            rest not in ([], [self._channels])
            or (samples is not None and (samples < 2 or samples % self._channels))
            or target.about.content == "image"
        ):
            raise InvalidArgumentError(
                f"{target.name} takes {target.spec}, which is not a waveform; a model that takes "
                "a spectrogram needs the features that it was trained on"
            )
        self._shape = [-1 if size is None else size for size in shape]
        self._frames = samples and samples // self._channels
        if target.sample_rate is None:
            raise InvalidArgumentError(
                f"the model does not say what sample rate {target.name} takes; give the rate that "
                "it was trained on as --sample-rate 16000 (in Python, sample_rate=16000)"
            )
        self._rate = check_count(target.sample_rate, "the sample rate", _HIGHEST_RATE)
        self.window_seconds = (self._frames or 0) / self._rate
        """The time from the start of one window to the next; 0 if the whole sound is one."""
        self._normalization = target.normalization(_SAMPLES, self._channels) or spanning(
            _SAMPLES, _SAMPLES if target.takes_reals else _pcm_range(target)
        )
        self._soundfile, self._soxr = library("soundfile"), library("soxr")

    def read(self, file: MediaFile) -> Array:
        """The sound's only window, or a row for each."""
        windows = list(self.windows(file))
        if self._has_batch or len(windows) == 1:
            return np.concatenate(windows)
        return np.stack(windows)

    def windows(self, file: MediaFile) -> Iterator[Array]:
        """Windows that follow one another. The last is filled up with silence."""
        if self._frames is None:
            yield self._encode(np.concatenate(list(self._blocks(file))))
            return
        held = np.empty((0, self._channels), np.float32)
        for block in self._blocks(file):
            held = np.concatenate([held, block])
            while len(held) >= self._frames:
                yield self._encode(held[: self._frames])
                held = held[self._frames :]
        if len(held):
            yield self._encode(np.pad(held, [(0, self._frames - len(held)), (0, 0)]))

    def _encode(self, frames: Array) -> Array:
        if not self._target.takes_reals:  # Resampling overshoots a little at full scale.
            frames = frames.clip(-1, 1 + 1 / _pcm_range(self._target)[0])
        return self._target.encode(frames, self._normalization).reshape(self._shape)

    def _blocks(self, file: MediaFile) -> Iterator[Array]:
        with file.decoding("sound") as stream:
            _require_whole(stream)
            total = 0
            with self._soundfile.SoundFile(_native(stream)) as sound:
                for block in self._resampled(sound):
                    total += len(block)
                    yield block
            if not total:
                raise ValueError("it holds no sound")

    def _resampled(self, sound: Any) -> Iterator[Array]:
        if sound.samplerate > _HIGHEST_RATE:
            raise ValueError(f"its sample rate, {sound.samplerate:,} Hz, is not that of a sound")
        resampler = self._soxr.ResampleStream(sound.samplerate, self._rate, self._channels)
        count = min(_BLOCK_FRAMES, _BLOCK_SECONDS * sound.samplerate)
        while True:
            block = sound.read(count, "float32", always_2d=True)
            if sound.channels != self._channels:
                block = np.repeat(block.mean(axis=1, keepdims=True), self._channels, axis=1)
            if not np.isfinite(block).all():
                raise ValueError("it holds NaN or infinity")
            same_rate = sound.samplerate == self._rate
            yield block if same_rate else resampler.resample_chunk(block, last=not len(block))
            if not len(block):
                return


def _require_whole(file: IO[bytes]) -> None:
    """Raise if a file has fewer samples than its header says, which libsndfile passes over."""
    try:
        start, size = _samples(file)
    except struct.error:
        raise ValueError("it is cut short, or damaged, before its samples") from None
    present = max(file.seek(0, io.SEEK_END) - start, 0)
    file.seek(0)
    # A writer that cannot go back to the header puts about the largest size that there is.
    is_open = 0x7F00_0000 <= size <= 0x8000_0000 or 2**32 - 4096 <= size < 2**32 or size >= 2**63
    if present < size and not is_open:
        raise ValueError(f"it is cut short, with {present} of its {size} bytes of samples")


def _samples(file: IO[bytes]) -> tuple[int, int]:
    """Where the samples begin, and their size; zeros for a format that does not say."""

    def read(layout: str, position: int) -> tuple[Any, ...]:
        file.seek(position)
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    magic, *lengths = read("4s2x4B", 0)
    origin = 0
    if magic.startswith(b"ID3"):  # libsndfile skips such a tag, whose length has 7 bits a byte.
        origin = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(lengths)))
        (magic,) = read("4s", origin)
    if magic == b".snd":
        start, size = read(">II", origin + 4)
        return origin + start, size
    if magic not in _CONTAINERS:
        return 0, 0
    position, header, alignment, wanted = _CONTAINERS[magic]
    position += origin
    while True:
        name, size = read(header, position)
        position += struct.calcsize(header)
        if name == wanted:  # RF64 has the size in its first chunk, in 64 bits.
            return position, read("<Q", origin + 28)[0] if magic == b"RF64" else size
        position += size + -size % alignment


def _native(stream: IO[bytes]) -> IO[bytes] | str | bytes:
    """A file's path, since libsndfile reads a stream through callbacks that swallow Ctrl-C."""
    if (path := getattr(stream, "name", None)) is None:
        return stream
    return os.fspath(path) if sys.platform == "win32" else os.fsencode(path)


def _pcm_range(target: Target) -> tuple[int, int]:
    if target.dtype != np.int16:
        raise InvalidArgumentError(
            f"{target.name} takes {target.spec}, but a waveform is floats, int16 or quantised"
        )
    return -32768, 32768
