"""Threads and devices. The stand-in runs on the CPU, so none of this loads libtensorflow."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from tfpkg._native import protos
from tfpkg.errors import InvalidArgumentError


class PhysicalDevice(NamedTuple):
    """A processor of the machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A place where ops run."""

    name: str
    device_type: str


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")
_settings = {"intra": 0, "inter": 0, "soft_placement": True, "log_placement": False}


def for_session(given: Any = None) -> dict[str, Any]:
    """The keywords of a `tfpkg.Session`, from a program's own ConfigProto or else the settings."""
    proto = protos.message("tensorflow.ConfigProto")()
    if given is None:
        proto.inter_op_parallelism_threads = _settings["inter"]
        proto.allow_soft_placement = _settings["soft_placement"]
        proto.log_device_placement = _settings["log_placement"]
    else:
        proto.CopyFrom(given)
    proto.intra_op_parallelism_threads = proto.intra_op_parallelism_threads or _settings["intra"]
    proto.device_count["GPU"] = 0  # What is listed must be true of a library built for GPUs too.
    return {"config": proto}


def for_one_op() -> dict[str, Any]:
    """The same for a graph of one op, which gains nothing from optimisers or a pool."""
    options = for_session()
    options["config"].graph_options.rewrite_options.disable_meta_optimizer = True
    options["config"].graph_options.optimizer_options.opt_level = -1
    return {**options, "inter_op_threads": -1}


def _setting(key: str) -> tuple[Any, Any]:
    def set_value(value: int = 0, /, **named: int) -> None:
        (value,) = named.values() or [value]
        if not isinstance(value, int) or value < 0:
            raise InvalidArgumentError(f"this setting takes a bool or a count, not {value!r}")
        _settings[key] = value

    return lambda: _settings[key], set_value


get_intra_op_parallelism_threads, set_intra_op_parallelism_threads = _setting("intra")
get_inter_op_parallelism_threads, set_inter_op_parallelism_threads = _setting("inter")
get_soft_device_placement, set_soft_device_placement = _setting("soft_placement")
get_log_device_placement, set_log_device_placement = _setting("log_placement")


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The CPU, unless another type is asked for."""
    return [_CPU] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The CPU, unless another type is asked for."""
    return [LogicalDevice("/device:CPU:0", "CPU") for _ in list_physical_devices(device_type)]


def list_local_devices(session_config: object = None) -> list[LogicalDevice]:
    """The CPU."""
    return list_logical_devices()


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Accept any choice that leaves the CPU in use, since there is nothing else to hide."""
    chosen = devices if isinstance(devices, list) else [devices]
    if any(device != _CPU for device in chosen) or (device_type == "CPU" and not chosen):
        raise InvalidArgumentError(f"the one device is {_CPU}, so {chosen} cannot be chosen")


def set_memory_growth(device: object, enable: bool) -> None:
    """Raise, as TensorFlow does for anything but a GPU."""
    raise InvalidArgumentError(f"memory growth is a setting of a GPU, and {device} is none")


def device(device_name: object) -> AbstractContextManager[None]:
    """A block whose ops run on the CPU, as they do on any machine that lacks the device."""
    return nullcontext()


def uses_no_gpu(*args: object, **kwargs: object) -> bool:
    """False, the answer to each of `tf.test`'s questions about GPUs."""
    return False


def gpu_device_name() -> str:
    """No name, since there is no GPU."""
    return ""


def ignore(*args: object, **kwargs: object) -> None:
    """Accept a setting for a compiler, a GPU, AutoGraph or a trace, none of which there is."""
