"""TensorRT's one logger, its plugins, and its load errors in plain words."""

from __future__ import annotations

import ctypes
import logging
import re
from collections import deque
from collections.abc import Iterable
from typing import Any

from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, version_text
from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.errors import InputError, one_line

log = logging.getLogger(__name__)
_CAUSES = (
    (("magic tag", "magictag", "kplan_magic"), "it is no TensorRT engine, or is damaged"),
    (("incompatible device", "compute capabilit"), "it was built for another GPU"),
    (("plugin", "creator"), "it needs a plugin: name the library in `plugin_libraries`"),
    (("version",), "it was built with another TensorRT than this {version}"),
    (("out of memory", "outofmemory"), "the GPU is out of memory"),
    (("size", "truncat", "eof"), "it is cut short or damaged"),
)
_OF_ANOTHER_GPU = re.compile(r"different models of devices|multiprocessor|SM count", re.I)
recent_errors: deque[str] = deque(maxlen=8)


@cached
def tensorrt_logger() -> Any:
    trt = import_tensorrt()
    base: Any = trt.ILogger

    class Logger(base):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                recent_errors.append(message)
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                matters = _OF_ANOTHER_GPU.search(message)
                log.log(logging.WARNING if matters else logging.DEBUG, "TensorRT: %s", message)

    logger = Logger()
    trt.init_libnvinfer_plugins(logger, "")
    return logger


def take_errors() -> str:
    text = one_line(" ".join(recent_errors), 400)
    recent_errors.clear()
    return text


def load_failure_cause(errors: str, version: str) -> str:
    for signs, cause in _CAUSES:
        if any(sign in errors.lower() for sign in signs):
            return cause.format(version=version)
    return f"it is damaged, or was built for another GPU or TensorRT than this {version}"


def explain_load_failure() -> str:
    errors = take_errors()
    return f"{load_failure_cause(errors, version_text(import_tensorrt()))} (TensorRT: {errors})"


def load_plugins(libraries: Iterable[str]) -> None:
    tensorrt_logger()
    for library in libraries:
        try:
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise InputError(
                f"the plugin library does not load ({one_line(error)}); check the path, and build "
                "it against this TensorRT"
            ) from error
