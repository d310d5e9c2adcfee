"""A model that a Triton server runs, through its gRPC or its HTTP port."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from yolo_trt_ros.core.compat import without_prefix
from yolo_trt_ros.core.errors import FrameError, InputError, one_line, suggestion
from yolo_trt_ros.models.metadata import literal, trained_size
from yolo_trt_ros.models.tensors import (
    InputGeometry,
    TensorSpec,
    fixed_inputs,
    image_input,
    tensor_dtype,
)
from yolo_trt_ros.system.extras import require

log = logging.getLogger(__name__)
# The first run also warms the server's model up.
FIRST_RUN_SECONDS = 60.0
# After a pause this long, another server may stand in its place unnoticed.
RESTART_SECONDS = 1.0
_ADDRESS = re.compile(r"triton://([^/\s]+:\d{1,5})/([^/\s]+)")
_GRPC_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # By default it waits up to two minutes before it tries a server again.
    ("grpc.max_reconnect_backoff_ms", 1000),
]


def triton_type(dtype: np.dtype) -> str:
    return dtype.name.upper().replace("FLOAT", "FP")


class _Grpc:
    def __init__(self, server: str) -> None:
        self.library = require("tritonclient.grpc", "a triton:// model")
        self._client = self.library.InferenceServerClient(server, channel_args=_GRPC_OPTIONS)

    def call(self, method: str, *arguments: Any, seconds: float) -> Any:
        if method == "infer":
            return self._client.infer(*arguments, client_timeout=seconds)
        answer = getattr(self._client, method)(*arguments, as_json=True, client_timeout=seconds)
        return answer.get("config", answer.get("models", answer))


class _Http:
    def __init__(self, server: str) -> None:
        self.library, self._server = require("tritonclient.http", "a triton:// model"), server
        # Its sockets belong to the thread that opened them, and have one time limit.
        self._own = threading.local()

    def call(self, method: str, *arguments: Any, seconds: float) -> Any:
        if getattr(self._own, "seconds", None) != seconds:
            limits = {"connection_timeout": seconds, "network_timeout": seconds}
            self._own.client = self.library.InferenceServerClient(self._server, **limits)
        # After a failure, a late answer might pass for that to the next request.
        self._own.seconds = None
        answer = getattr(self._own.client, method)(*arguments)
        self._own.seconds = seconds
        return answer


def _connect(server: str, seconds: float) -> _Grpc | _Http:
    troubles = []
    for connection in (_Grpc(server), _Http(server)):
        try:
            connection.call("get_server_metadata", seconds=seconds)
            return connection
        except Exception as error:  # of gRPC, gevent or the socket, with no common base
            troubles.append(one_line(error, 100))
    raise InputError(
        f"no Triton server answers at {server} ({troubles[-1]}); start it, and give its gRPC or "
        "HTTP port, usually 8001 or 8000"
    )


def _specs(config: Mapping[str, Any], side: str) -> dict[str, TensorSpec]:
    batch = (-1,) if config.get("max_batch_size") else ()
    specs = {}
    for tensor in config.get(side, ()):
        name, dtype = tensor["name"], without_prefix(tensor["data_type"], "TYPE_")
        numpy_dtype = tensor_dtype(name, dtype.replace("FP", "FLOAT").lower())
        specs[name] = TensorSpec(name, (*batch, *map(int, tensor["dims"])), numpy_dtype)
    return specs


def _metadata(config: Mapping[str, Any]) -> dict[str, Any]:
    """`export-triton` writes a parameter for each key; Ultralytics' guide has one for all."""
    given = {
        key: value.get("string_value", "") for key, value in config.get("parameters", {}).items()
    }
    together = literal(given.pop("metadata", None))
    return {**together, **given} if isinstance(together, dict) else given


class TritonNetwork:
    """A run that fails raises a FrameError, and the next one tries again."""

    def __init__(self, address: str, input_size: tuple[int, int] | None, seconds: float) -> None:
        if not (parts := _ADDRESS.fullmatch(address)):
            raise InputError(f"{address} is incomplete; write triton://HOST:PORT/NAME")
        (self._server, self._name), self._seconds = parts.groups(), seconds
        self._connection = _connect(self._server, max(seconds, 2.0))
        try:
            self._contract = declared, self.outputs, self.metadata = self._ask_for_contract()
        except InputError:
            raise
        except Exception as error:
            raise InputError(self._why_not_served(error)) from error
        geometry = InputGeometry.of(image_input(declared))
        # Each frame goes alone; batching those of several clients is the server's business.
        fixed = geometry.fixed(1, input_size, trained_size(self.metadata))
        self.inputs = fixed_inputs(declared, fixed.shape)
        self._has_run = self._has_failed = False
        self._answered = time.monotonic()

    def _ask_for_contract(
        self,
    ) -> tuple[dict[str, TensorSpec], dict[str, TensorSpec], dict[str, Any]]:
        config = self._connection.call(
            "get_model_config", self._name, seconds=max(self._seconds, 2.0)
        )
        return _specs(config, "input"), _specs(config, "output"), _metadata(config)

    def _why_not_served(self, error: Exception) -> str:
        try:
            index = self._connection.call("get_model_repository_index", seconds=self._seconds)
            known = [model["name"] for model in index]
        except Exception:
            known = []
        return (
            f"{self._server} does not serve '{self._name}'{suggestion(self._name, known)} "
            f"({one_line(error, 200)}); its repository has {', '.join(known) or 'no model'}"
        )

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        seconds = self._seconds if self._has_run else max(self._seconds, FIRST_RUN_SECONDS)
        try:
            may_have_restarted = (
                self._has_failed or time.monotonic() - self._answered > RESTART_SECONDS
            )
            is_same = not may_have_restarted or self._ask_for_contract() == self._contract
            outputs = self._infer(inputs, seconds) if is_same else None
        except Exception as error:
            self._has_failed = True
            raise FrameError(
                f"Triton at {self._server} gave no result within {seconds:g} s "
                f"({one_line(error, 200)}); check the server, or raise triton_timeout",
                "no answer from Triton",
            ) from error
        if outputs is None:
            raise FrameError(
                f"{self._server} came back with another model as '{self._name}'; start again to "
                "use it",
                "another model on Triton",
            )
        if self._has_failed:
            log.info("Triton at %s answers again", self._server)
        self._has_run, self._has_failed, self._answered = True, False, time.monotonic()
        return outputs

    def _infer(self, inputs: Mapping[str, np.ndarray], seconds: float) -> dict[str, np.ndarray]:
        sent = []
        for name, values in inputs.items():
            shape, dtype = list(values.shape), triton_type(values.dtype)
            sent.append(self._connection.library.InferInput(name, shape, dtype))
            sent[-1].set_data_from_numpy(values)
        answer = self._connection.call("infer", self._name, sent, seconds=seconds)
        return {name: answer.as_numpy(name) for name in self.outputs}
