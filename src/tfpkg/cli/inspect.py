"""`tfpkg inspect`: what a model takes, gives and needs."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator

from tfpkg._opening import finding
from tfpkg._opening.bundles import BundleError
from tfpkg.cli import _options
from tfpkg.cli._describing import describe
from tfpkg.cli._json import Report
from tfpkg.cli._showing.terminal import gpu_lines, plain, section, table
from tfpkg.errors import NotFoundError

_TEXTS = ("name", "description", "version", "author", "license")
_LABELS_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    _options.add_model(parser)
    parser.add_argument("--signature", metavar="NAME", help="show only this signature")
    _options.add_device(parser)
    parser.add_argument("--tensors", action="store_true", help="list what --outputs can fetch")
    parser.add_argument("--json", action="store_true", help="print the description as JSON")


def run(args: argparse.Namespace) -> int:
    """Describe the model. It need not be able to run here."""
    try:
        report = _report(args, finding.find(args.model, member=args.member))
    except BundleError as bundle:
        members = {name: {"bytes": size} for name, size in bundle.sizes.items()}
        report = {"format": "bundle", "members": members}
    print(json.dumps(report, indent=2) if args.json else "\n".join(_lines(args.model, report)))
    return 0


def _report(args: argparse.Namespace, found: finding.FoundModel) -> Report:
    report = describe(found, args.tags, args.tensors)
    if (key := args.signature) is not None:
        if key not in (keys := list(report["signatures"])):
            raise NotFoundError(f"there is no signature {key!r}; the model has {keys}")
        report["signatures"] = {key: report["signatures"][key]}
    if args.device == "gpu":
        with _options.load(args) as model:
            report["gpu"] = getattr(model._backend, "report", {})
    return report


def _lines(source: str, report: Report) -> Iterator[str]:
    if report["format"] == "bundle":
        yield plain(f"{source}: a bundle of models; choose one with --member")
        sizes = ((f"{member['bytes']:,}", name) for name, member in report["members"].items())
        yield table(sizes, headings=("bytes", "member"), right=[0])
        return
    title = finding.TITLES[report["format"]].removeprefix("a ").replace("Lite", "TensorFlow Lite")
    tags = f", tags {', '.join(report['tags'])}" if report["tags"] else ""
    yield plain(f"{source}: {title}{tags}")
    for key, signature in report["signatures"].items():
        yield f"\nSignature {plain(key)}"
        yield table((role, name, _type(t), _remark(t)) for role, name, t in _ports(signature))
        if inner := signature.get("tensors"):
            yield f"\nTensors of {plain(key)}, for --outputs"
            yield table((tensor["op"], _type(tensor), tensor["tensor"]) for tensor in inner)
    if report["metadata"]:
        yield f"\nMetadata\n{table(_metadata_rows(report['metadata']))}"
    yield f"\nOps: {sum(report['ops'].values()):,}"
    yield table(((f"{count:,}", op) for op, count in report["ops"].items()), right=[0])
    if report["missing"]:
        yield f"\nMissing here, so the model cannot run\n{table(report['missing'].items())}"
    if "gpu" in report:
        yield section("GPU", gpu_lines(report["gpu"]))


def _ports(holder: Report) -> Iterator[tuple[str, str, Report]]:
    for role in ("input", "output"):
        yield from ((role, name, tensor) for name, tensor in holder[f"{role}s"].items())


def _type(tensor: Report) -> str:
    shape = "[...]" if tensor["shape"] is None else str(list(tensor["shape"])).replace("None", "?")
    return f"{tensor['dtype']}{shape}"


def _remark(tensor: Report) -> str:
    if "part_of" in tensor:
        return f"part of {tensor['part_of']}, which may be given whole"
    if not tensor["quantization"]:
        return "optional" if "optional" in tensor else ""
    scales, zero_points, axis = tensor["quantization"].values()
    if len(scales) > 1:
        return f"{len(scales)} scales along axis {axis}"
    return f"scale {float(scales[0]):.6g}, zero point {zero_points[0]}"


def _metadata_rows(metadata: Report) -> Iterator[tuple[str, str]]:
    """A heading and a text for each line of a table."""
    yield from ((key, metadata[key]) for key in _TEXTS if metadata[key])
    for role, name, about in _ports(metadata):
        for index, line in enumerate(filter(None, _tensor_lines(about))):
            yield "" if index else f"{role} {name}", line
    for name, file in metadata["files"].items():
        yield "file", f"{name}, {file['bytes']:,} bytes"


def _tensor_lines(about: Report) -> Iterator[str]:
    yield ": ".join(filter(None, [about["name"], about["description"]]))
    facts = [
        about["content"] != "feature" and about["content"],
        about["color_space"],
        about["calibration"] and "calibrated scores",
        about["sample_rate"] and f"{about['sample_rate']:,} Hz",
        about["channels"] and f"{about['channels']} channel{'s' * (about['channels'] > 1)}",
    ]
    for key, numbers in (about["normalization"] or {}).items():
        facts.append(" ".join([key, *(f"{float(number):g}" for number in numbers)]))
    yield ", ".join(filter(None, facts))
    for key, title in (("labels", "labels"), ("value_labels", "labels for its values")):
        for locale, labels in about[key].items():
            shown = ", ".join(labels[:_LABELS_SHOWN]) + ", ..." * (len(labels) > _LABELS_SHOWN)
            yield f"{len(labels):,} {title}{f' ({locale})' if locale else ''}: {shown}"
