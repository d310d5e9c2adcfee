"""A TensorRT engine, with its buffers and its dedicated stream."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from yolo_trt_ros.backends.tensorrt.engine_file import EngineFile
from yolo_trt_ros.backends.tensorrt.log import explain_load_failure, take_errors, tensorrt_logger
from yolo_trt_ros.backends.tensorrt.versions import (
    context_maker,
    import_tensorrt,
    is_rtx,
    shares_profiles,
    why_no_dla,
)
from yolo_trt_ros.core.errors import DeviceError, InputError
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.gpu.memory import DeviceBuffer, Memory
from yolo_trt_ros.models.metadata import trained_size
from yolo_trt_ros.models.tensors import (
    InputGeometry,
    TensorSpec,
    fixed_inputs,
    image_input,
    tensor_dtype,
)
from yolo_trt_ros.system.files import default_cache_dir, digest, key_of, read_cached, write_cached

_NUMPY_NAMES = {"FLOAT": "float32", "HALF": "float16"}


class EngineLoadError(InputError):
    """TensorRT refuses the plan; the message is the cause alone."""


def kernels_path(cache_dir: Path, file: EngineFile, shapes: list[tuple[int, ...]]) -> Path:
    """Where TensorRT-RTX's compiled kernels for this plan are kept."""
    plan = file.record.get("sha256") or digest(file.plan)
    return cache_dir / "rtx" / key_of(plan=plan, shapes=shapes, gpu=the_gpu().name)[:32]


def _depends_on_data(tensor: TensorSpec) -> bool:
    """Such a shape is still open once the input's is set."""
    return min(tensor.shape, default=0) < 0


def _growing_output(trt: Any, memory: Memory) -> Any:
    """Holds an output whose shape depends on the data."""

    class Allocator(trt.IOutputAllocator):
        def __init__(self) -> None:
            trt.IOutputAllocator.__init__(self)
            self.buffer = memory.device(1 << 16)
            self.shape: tuple[int, ...] = (0,)

        def reallocate_output(self, name: str, address: int, size: int, alignment: int) -> int:
            if size > self.buffer.size:
                outgrown, self.buffer = self.buffer, memory.device(2 * size)
                memory.release(outgrown)
            return self.buffer.address

        def reallocate_output_async(
            self, name: str, address: int, size: int, alignment: int, stream: int
        ) -> int:
            return self.reallocate_output(name, address, size, alignment)

        def notify_shape(self, name: str, shape: Any) -> None:
            self.shape = tuple(shape)

    return Allocator()


class TensorRtNetwork:
    """Every buffer takes its type and shape from the engine, by tensor name.

    `boxes_only` is a second engine with fewer outputs, which runs `beside` this one: on its stream
    and in its buffers.
    """

    @in_context
    def __init__(
        self,
        file: EngineFile,
        input_size: tuple[int, int] | None = None,
        batch: int = 1,
        dla_core: int | None = None,
        cache_dir: Path | None = None,
        beside: TensorRtNetwork | None = None,
    ) -> None:
        self._trt, (file, *lesser) = import_tensorrt(), file.parts()
        self.boxes_only: TensorRtNetwork | None = None
        self.metadata = file.metadata
        self._is_on_dla, self._is_tailored = dla_core is not None, file.record.get("tailoring")
        self._memory = Memory()
        self._contexts: dict[int, Any] = {}
        self._buffers: dict[str, DeviceBuffer] = {}
        self._lent: dict[str, DeviceBuffer] = beside._buffers if beside else {}
        self._growing: dict[str, Any] = {}
        self._engine: Any = None
        self._kernels: Any = None
        self._unsaved_kernels: Path | None = None
        self.stream: Any = beside.stream if beside else the_gpu().new_stream()
        self._runtime = self._trt.Runtime(tensorrt_logger())
        try:
            self._load(file.plan, dla_core)
            self._prepare(file, input_size, batch, cache_dir or default_cache_dir())
            for each in lesser if self.can_be_captured else ():
                self.boxes_only = TensorRtNetwork(
                    each, input_size, batch, dla_core, cache_dir, self
                )
        except BaseException:
            self.close()
            raise

    def _load(self, plan: bytes, dla_core: int | None) -> None:
        if dla_core is not None:
            if reason := why_no_dla(self._trt):
                raise EngineLoadError(reason)
            self._runtime.DLA_core = dla_core
        take_errors()
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise EngineLoadError(explain_load_failure())

    def _declared(self, name: str) -> TensorSpec:
        engine = self._engine
        shape, order = tuple(engine.get_tensor_shape(name)), engine.get_tensor_format(name).name
        if order != "LINEAR" and not (order == "HWC8" and self._is_tailored):
            raise InputError(
                f"tensor '{name}' has a padded or reordered format; build the engine with linear "
                "(chw) inputs and outputs"
            )
        dtype = engine.get_tensor_dtype(name).name
        if dtype == "INT8":
            raise InputError(
                f"tensor '{name}' is int8, and an engine does not tell its scale; build the engine "
                "with float inputs and outputs"
            )
        numpy_dtype = tensor_dtype(name, _NUMPY_NAMES.get(dtype, dtype.lower()))
        padded = -(-shape[1] // 8) * 8 if order == "HWC8" else 0
        return TensorSpec(name, shape, numpy_dtype, padded_channels=padded)

    def _prepare(
        self, file: EngineFile, input_size: tuple[int, int] | None, batch: int, cache_dir: Path
    ) -> None:
        engine, trt = self._engine, self._trt
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        declared = {name: self._declared(name) for name in inputs}
        self.has_dynamic_batch = image_input(declared).shape[0] < 0
        shapes = self._input_shapes(image_input(declared), input_size, batch)
        self.inputs, compiled = fixed_inputs(declared, shapes[-1]), b""
        if is_rtx(trt):
            path = kernels_path(cache_dir, file, shapes)
            compiled = read_cached(path)
            self._unsaved_kernels = None if compiled else path
        new_context, self._kernels = context_maker(trt, engine, compiled)
        lone_profile = self._lone_profile(image_input(declared).name, shapes[0])
        # The lone frame's comes first: on TensorRT 8 a new context needs profile 0 to be free.
        for shape in shapes:
            context = new_context()
            if context is not None and shape[0] == 1 and lone_profile:
                context.set_optimization_profile_async(lone_profile, self.stream.handle)
            for name, tensor in fixed_inputs(declared, shape).items():
                if context is None or not context.set_input_shape(name, tensor.shape):
                    raise EngineLoadError(explain_load_failure())
            self._contexts[shape[0]] = context
        self.outputs = {
            name: replace(self._declared(name), shape=tuple(context.get_tensor_shape(name)))
            for name in names
            if name not in inputs
        }
        for tensor in (*self.inputs.values(), *self.outputs.values()):
            if _depends_on_data(tensor):
                self._growing[tensor.name] = _growing_output(trt, self._memory)
            else:
                lent = self._lent.get(tensor.name)
                self._buffers[tensor.name] = lent or self._memory.device(tensor.nbytes)
        for context in self._contexts.values():
            for name, buffer in self._buffers.items():
                context.set_tensor_address(name, buffer.address)
            for name, allocator in self._growing.items():
                context.set_output_allocator(name, allocator)

    def _input_shapes(
        self, declared: TensorSpec, input_size: tuple[int, int] | None, batch: int
    ) -> list[tuple[int, ...]]:
        """The full batch, preceded by a batch of one if the engine can run that too."""
        geometry = InputGeometry.of(declared)
        if min(declared.shape) > 0:
            return [geometry.fixed(batch, input_size, None).shape]
        low, best, high = (
            InputGeometry.of(replace(declared, shape=tuple(shape)))
            for shape in self._engine.get_tensor_profile_shape(declared.name, 0)
        )

        def fits(size: tuple[int, int]) -> bool:
            return low.width <= size[0] <= high.width and low.height <= size[1] <= high.height

        if input_size and not fits(input_size):
            raise InputError(
                f"input_size is {input_size[0]}x{input_size[1]} but the engine takes {low.width}x"
                f"{low.height} to {high.width}x{high.height}; change it, or build the engine again"
            )
        trained = trained_size(self.metadata)
        usual = trained if trained and fits(trained) else (best.width, best.height)
        full = geometry.fixed(min(max(batch, low.batch), high.batch), input_size, usual)
        lone = replace(full, batch=1).shape
        has_profile = shares_profiles(self._trt) or self._lone_profile(declared.name, lone)
        return [lone, full.shape] if low.batch == 1 < full.batch and has_profile else [full.shape]

    def _lone_profile(self, name: str, shape: tuple[int, ...]) -> int:
        """A further profile that is tuned for a batch of one and takes this shape; else 0."""
        for profile in range(1, self._engine.num_optimization_profiles):
            low, best, high = map(tuple, self._engine.get_tensor_profile_shape(name, profile))
            if best[0] == 1 and np.array_equal(np.clip(shape, low, high), shape):
                return profile
        return 0

    def save_kernels(self) -> None:
        """After the first runs, when TensorRT-RTX has compiled all that these shapes need."""
        if self._unsaved_kernels:
            write_cached(self._unsaved_kernels, bytes(self._kernels.serialize()))
        self._unsaved_kernels = None
        if self.boxes_only:
            self.boxes_only.save_kernels()

    @property
    def batch_sizes(self) -> list[int]:
        return sorted(self._contexts)

    @property
    def has_varying_outputs(self) -> bool:
        return bool(self._growing)

    @property
    def can_be_captured(self) -> bool:
        """In a CUDA graph."""
        return not (self._growing or self._is_on_dla)

    def address(self, name: str) -> int:
        buffer = self._growing[name].buffer if name in self._growing else self._buffers[name]
        return buffer.address

    def current_shape(self, name: str) -> tuple[int, ...]:
        return self._growing[name].shape if name in self._growing else self.outputs[name].shape

    def enqueue(self, batch: int) -> None:
        if not self._contexts[batch].execute_async_v3(self.stream.handle):
            raise DeviceError(f"TensorRT could not run the engine: {take_errors()}")

    @in_context
    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The plain way, through host arrays: for probing and checking, not for frames."""
        driver = the_gpu().driver
        for name, values in inputs.items():
            tensor = replace(self.inputs[name], shape=values.shape)
            tensor.within(stored := np.zeros(tensor.stored_shape, tensor.dtype))[...] = values
            driver.memcpy_htod_async(self.address(name), stored, self.stream)
        self.enqueue(len(inputs[image_input(self.inputs).name]))
        outputs = {}
        for name, tensor in self.outputs.items():
            tensor = replace(tensor, shape=self.current_shape(name))
            outputs[name] = tensor.within(stored := np.empty(tensor.stored_shape, tensor.dtype))
            if stored.size:
                driver.memcpy_dtoh_async(stored, self.address(name), self.stream)
        self.stream.synchronize()
        return outputs

    @in_context
    def close(self) -> None:
        if self.boxes_only:
            self.boxes_only.close()
        self._contexts.clear()
        self._growing.clear()
        self._kernels = self._engine = self._runtime = self.stream = None
        self._memory.close()
