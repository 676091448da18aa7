"""From `[NAME=]INPUT` arguments to the calls that they stand for."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tfpkg._runtime.workers import Task, run_in_order
from tfpkg._tensor_spec import TensorSpec
from tfpkg._util import cpus
from tfpkg._util.files import is_stream
from tfpkg.cli import _json
from tfpkg.cli._reading.arguments import MEDIA, Argument, files_in, read
from tfpkg.errors import Error, InvalidArgumentError, NotFoundError
from tfpkg.model import Model, Signature

_MOST_DECODERS = 8  # Each may hold a whole photograph.


class ModelCall(NamedTuple):
    """The values for one call, and the argument that sets it apart from the others."""

    values: dict[str, object]
    place: Mapping[str, Any]
    """What tells its outputs from others: a `file`, a window's `start`, or each `row` number."""
    origin: str = ""
    step: int = 0
    """The position of its argument or file."""
    starts_afresh: bool = False
    """Whether the call begins a sound, or a file of a folder, and so must find the loaded state."""


class Calls:
    """The calls that the arguments ask for. Each file is read when its turn comes.

    Named values go to every call. Each other argument is one call, unless it takes all of them
    together to give every remaining input an array. A folder stands for its files, a sound for
    its windows, and a table for its batches of rows. The length counts arguments and files.
    """

    def __init__(self, args: argparse.Namespace, model: Model) -> None:
        """`args` has the arguments of `add_inputs`."""
        self._args, self._model, self._reader = args, model, cache(self._new_reader)
        self._endpoint = default_signature(model)._endpoint
        # For each input that takes features, or a ragged or sparse value, the inputs that it fills.
        self._parts: Mapping[str, Collection[str]] = getattr(self._endpoint, "structured", {})
        given: list[Argument] = args.values
        media = [each for each in given if each.kind in ("folder", *MEDIA)]
        has_pipe = any(each.text == "-" or is_stream(each.text) for each in given)
        if (args.normalize or args.sample_rate) and not (media or has_pipe):
            raise InvalidArgumentError(
                "--normalize and --sample-rate are for picture and sound files, and no input is "
                "one; an array goes to the model as it is"
            )
        # Where nothing else makes the calls, one named folder or recording does.
        steps = [each for each in given if each.name is None] or (media if len(media) == 1 else [])
        self._shared: dict[str, object] = {}
        for each in given:
            if each.name is not None:
                # Each call brings its own value for the one that leads, which only claims its name.
                value = None if each in steps else self._value(each.name, each)
                self._shared = self._with_shared({each.name: value})
        leader = steps[0].name if steps else None
        self._open = self._open_inputs(len(steps)) if leader is None else [self._key(leader)]
        if len(steps) == len(self._open) > 1 and all(each.kind != "folder" for each in steps):
            steps = [*map(read, steps)]
            if not any(isinstance(each.content, dict) for each in steps):
                values = map(self._value, self._open, steps)
                self._shared, steps = self._shared | dict(zip(self._open, values, strict=True)), []
        self._steps = [file for each in steps for file in self._files(each)]
        self.is_table = [each.kind for each in steps] == ["table"]
        self.are_media = bool(steps) and all(each.kind in MEDIA for each in self._steps)
        self.are_many = len(self) > 1 or any(each.is_in_folder for each in self._steps)
        """Whether each result needs the name of its file, as that of a folder's only file does."""

    def __len__(self) -> int:
        return len(self._steps) or 1

    def __iter__(self) -> Iterator[ModelCall]:
        for call in self.with_failures():
            if isinstance(call, Error):
                raise call
            yield call

    def with_failures(self) -> Iterator[ModelCall | Error]:
        """The calls, with an error in the place of each picture or sound that cannot be read."""
        if self.is_table:
            yield from self._batches(self._steps[0].text)
        elif not self._steps:
            yield ModelCall(self._shared, {})
        else:
            # A photograph takes longer to decode than to classify, so threads decode a few ahead.
            pictures = sum(each.kind == "picture" for each in self._steps)
            decoders = min(cpus.available(), _MOST_DECODERS, pictures) or 1
            decoded = run_in_order(map(self._decoding, range(len(self))), decoders, ahead=2)
            for number, calls in enumerate(decoded):
                yield from calls or self._calls(number)

    def plain(self, name: str) -> TensorSpec | None:
        """The input that a name means, if it takes only arrays. The model judges other values."""
        return None if (key := self._key(name)) in self._parts else self._endpoint.inputs.get(key)

    def _key(self, name: str) -> str:
        """The input that a name means, which may be the name of its tensor."""
        return self._endpoint._names.get(name, name)

    def _open_inputs(self, count: int) -> list[str]:
        """The inputs that `count` unnamed arguments are for, once the named ones are given.

        Those are the listed inputs if they fit the count. Otherwise a ragged or sparse input
        stands for its parts, and an input with a default is left out.
        """
        listed = [key for key in self._endpoint.inputs if key not in self._shared]
        unnamed = (key for key in self._endpoint._unnamed if key not in self._shared)
        needed = [key for key in unnamed if set(self._parts.get(key, [key])) & set(listed)]
        return listed if len(listed) in (1, count) or not needed else needed

    def _files(self, given: Argument) -> list[Argument]:
        """The argument itself, or a folder's pictures, or its sounds."""
        if given.kind != "folder":
            return [given]
        from tfpkg.media._images import layout

        if not (found := list(files_in(given))):
            raise InvalidArgumentError(f"cannot read {given}: the folder has no pictures or sounds")
        specs = self._endpoint.inputs.values()
        wanted = "picture" if any(len(layout(s.shape) or "") > 2 for s in specs) else "sound"
        return [file for file in found if file.kind == wanted] or found

    def _batches(self, path: str) -> Iterator[ModelCall]:
        from tfpkg._runtime.tables import Columns
        from tfpkg.cli._reading.table_files import batches

        choose = partial(Columns, self._endpoint, self._shared, path)
        for rows, values in batches(path, choose, self._args.decimal):
            yield ModelCall(self._shared | values, {"row": rows}, path)

    def _decoding(self, number: int) -> Task[list[ModelCall | Error]]:
        calls = self._calls(number) if self._steps[number].kind == "picture" else ()
        return lambda lane: list(calls)

    def _calls(self, number: int) -> Iterable[ModelCall | Error]:
        """The calls of one step. An error that is no file's fault is raised at once."""
        step = read(self._steps[number])
        if step.kind in MEDIA:
            key = self._sole_open(step)
            return self._windows(number, step, key, self._reader(step.kind, key))
        content = step.content
        if isinstance(content, dict) and list(content) == ["arr_0"] and "arr_0" not in self._open:
            content = content["arr_0"]  # What `np.savez` calls an array that was given no name.
        if isinstance(content, dict):
            values = {key: self._typed(key, each, step, key) for key, each in content.items()}
        else:
            values = {(key := self._sole_open(step)): self._typed(key, content, step)}
        return [ModelCall(self._with_shared(values), {}, str(step), number)]

    def _windows(
        self, number: int, step: Argument, key: str, reader: Any
    ) -> Iterator[ModelCall | Error]:
        try:
            for index, array in enumerate(reader.windows(step.content)):
                place: dict[str, object] = {"file": str(step)}
                if step.kind == "sound":
                    place["start"] = round(index * reader.window_seconds, 6)
                afresh = index == 0 and (step.kind == "sound" or step.is_in_folder)
                yield ModelCall(self._shared | {key: array}, place, str(step), number, afresh)
        except Error as error:
            yield error

    def _new_reader(self, kind: str, key: str) -> Any:
        from tfpkg.media._images import ImageReader
        from tfpkg.media._sound import SoundReader
        from tfpkg.media._target import Target

        target = Target(self._model, key, self._args.normalize, self._args.sample_rate)
        return ImageReader(target) if kind == "picture" else SoundReader(target)

    def _value(self, name: str, given: Argument) -> object:
        """The one value that an argument has for an input, in a file that may hold several."""
        content = (given := read(given)).content
        if given.kind in MEDIA:
            return self._reader(given.kind, self._key(name)).read(content)
        if not isinstance(content, dict):
            return self._typed(name, content, given)
        is_one_array = [type(member) for member in content.values()] == [np.ndarray]
        if not (name in content or self.plain(name) or is_one_array):
            return content  # The object is itself the value, as a sparse one's parts are.
        if name not in content and len(content) != 1:
            raise InvalidArgumentError(
                f"{given} holds {list(content)}, and none of those is named {name!r}"
            )
        member = name if name in content else next(iter(content))
        return self._typed(name, content[member], given, member)

    def _typed(self, name: str, content: object, given: Argument, member: str = "") -> object:
        if (spec := self.plain(name)) is None or isinstance(content, np.ndarray):
            return content
        return _json.as_input(content, spec, member, given.source)

    def _with_shared(self, more: Mapping[str, object]) -> dict[str, object]:
        values = dict(self._shared)
        for name, value in more.items():
            if (key := self._key(name)) in values:
                raise InvalidArgumentError(
                    f"input {key!r} is given twice; for one call each, leave out NAME="
                )
            values[key] = value
        return values

    def _sole_open(self, given: Argument) -> str:
        if len(self._open) != 1:
            names = ", ".join(map(repr, self._open))
            raise InvalidArgumentError(
                f"{given} is one array with no name, but the call "
                f"{f'still needs {names}' if names else 'needs no more'}; "
                "write each input as NAME=INPUT"
            )
        return self._open[0]


def default_signature(model: Model) -> Signature:
    """The signature that the model calls."""
    try:
        return model.default_signature
    except NotFoundError:
        raise NotFoundError(
            f"the model has no default signature; give --signature one of {list(model.signatures)}"
        ) from None
