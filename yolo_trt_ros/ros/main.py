"""The detector_node executable."""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
import time
from typing import Any

from yolo_trt_ros.core.errors import (
    EXIT_BAD_INPUT,
    EXIT_DEVICE,
    DeviceError,
    InputError,
    one_line,
    without_secrets,
)
from yolo_trt_ros.system.installed_libraries import prefer_installed_libraries
from yolo_trt_ros.system.process import keep_freed_memory

# `ros2 launch` follows its SIGINT with a SIGTERM after 5 s.
STOP_SECONDS = 4


class _RosLog(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to the line that logs, so each has its own.
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        elif record.levelno >= logging.INFO:
            self._logger.info(record.getMessage())
        else:
            self._logger.debug(record.getMessage())


def _exit_now(code: int) -> None:
    """Skips the clean-up, which could hang or abort."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _exit_after_a_signal(wakeup: int) -> None:
    """Python's handlers wait for the main thread, which may be stuck in native code. The wake-up
    file is written at once."""
    os.read(wakeup, 1)
    time.sleep(STOP_SECONDS)
    print(f"detector_node: its work did not stop in {STOP_SECONDS} s; exiting", file=sys.stderr)
    _exit_now(0)


def _noted_signals() -> list[int]:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))
    wakeup, written = os.pipe()
    os.set_blocking(written, False)
    signal.set_wakeup_fd(written)
    threading.Thread(target=_exit_after_a_signal, args=(wakeup,), name="stop", daemon=True).start()
    return signals


def _run(signals: list[int]) -> int:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from yolo_trt_ros.ros.node import DetectorNode
    from yolo_trt_ros.ros.transport.fast_dds import use_our_profile
    from yolo_trt_ros.system import progress

    use_our_profile()
    try:
        # rclpy's own handlers would shut the context down under a thread that is publishing.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = DetectorNode()
    except Exception as error:  # rcl's errors have no public class
        cause = one_line(without_secrets(error, " ".join(sys.argv)))
        raise InputError(f"bad ROS arguments or parameter file: {cause}") from error
    logger = logging.getLogger("yolo_trt_ros")
    logger.addHandler(_RosLog(node.get_logger()))
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    executor, code = SingleThreadedExecutor(), 0
    try:
        node.set_up(lambda: bool(signals))
    except InputError as error:
        logger.error("%s", error)
        return EXIT_BAD_INPUT
    executor.add_node(node)
    try:
        with progress.shown_by(node.host.note_progress):
            while not (signals or node.finished):
                executor.spin_once()
    except (InputError, OSError) as error:
        logger.error("%s", one_line(error, 2000))
        code = EXIT_BAD_INPUT
    except DeviceError as error:
        logger.error(
            "%s; exiting, because only a new process recovers (launch with respawn:=true)", error
        )
        _exit_now(EXIT_DEVICE)
    has_stopped = node.stop()
    executor.shutdown()
    node.destroy_node()
    rclpy.shutdown()
    if not has_stopped:
        _exit_now(code)
    return code


def main() -> int:
    prefer_installed_libraries()
    keep_freed_memory()
    signals = _noted_signals()
    try:
        return _run(signals)
    except ImportError as error:
        print(
            f"detector_node: {one_line(error)}; `yolo_trt doctor` says how to get it",
            file=sys.stderr,
        )
    except InputError as error:
        print(f"detector_node: {error}", file=sys.stderr)
    return EXIT_BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
