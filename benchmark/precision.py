"""python -m benchmark.precision DATA [FORM...]: size, latency and mAP for each precision.

The fp forms run as engines. The int8 forms are Q/DQ graphs under ONNX Runtime, which any machine
can run; benchmark.int8 times the engines.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from benchmark.floor import Floor
from benchmark.measuring import medians_ms
from yolo_trt_ros.convert.conversion import FloatGraph
from yolo_trt_ros.convert.precision.fp16 import to_fp16
from yolo_trt_ros.engines.builder import build_plan
from yolo_trt_ros.gpu.context import in_context
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.settings.groups import BuildSettings, ModelSettings

MODELS = ("yolov5n", "yolox_nano", "yolov8n-seg")
FORMS = ("fp32", "fp16", "naive-fp16", "int8", "naive-int8")


def _yolo_trt(*arguments: object) -> str:
    command = [sys.executable, "-m", "yolo_trt_ros", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _naive_int8(graph: FloatGraph, pictures: Path, output: Path) -> None:
    """The quantiser's defaults, made symmetric as TensorRT needs: every operator, min-max."""
    feeds = ({graph.image.name: images} for images in graph.inputs(graph.pictures([pictures])))
    reader = type(
        "Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)}
    )
    opset = max(13, *(entry.version for entry in graph.body.opset_import))
    onnx.save(onnx.version_converter.convert_version(graph.body, opset), output)
    options = {"ActivationSymmetric": True, "QuantizeBias": False, "AddQDQPairToWeight": True}
    quantization.quantize_static(output, output, reader(), per_channel=True, extra_options=options)


def _make(model: Path, form: str, data: Path, folder: Path) -> Path:
    output = folder / f"{model.stem}-{form}.{'onnx' if 'int8' in form else 'engine'}"
    pictures = data / "calibration-photos"
    if output.exists():
        return output
    if form in ("fp32", "fp16"):
        _yolo_trt("build", model, "--precision", form, "-o", output)
    elif form == "int8":
        print(
            _yolo_trt(
                "convert", model, "--precision", form, "--calibration", pictures, "-o", output
            ),
            end="",
        )
    elif form == "naive-int8":
        _naive_int8(FloatGraph(source_of(ModelSettings(model))), pictures, output)
    else:
        graph = FloatGraph(source_of(ModelSettings(model)))
        everything = to_fp16(graph.body, keep_fp32=()).SerializeToString()
        output.write_bytes(
            in_context(build_plan)(everything, graph.network.inputs, BuildSettings())
        )
    return output


@in_context
def _engine_ms(engine: Path) -> float:
    return medians_ms({"engine": Floor(engine, np.zeros((8, 8, 3), np.uint8)).engine})["engine"]


def _row(name: str, form: str, data: Path, folder: Path) -> str:
    path = _make(data / f"models/{name}.onnx", form, data, folder)
    figures, is_int8 = path.with_suffix(".map.json"), "int8" in form
    if not figures.exists():
        flags = ("--backend", "onnxruntime" if is_int8 else "tensorrt", "--json", figures)
        _yolo_trt("eval", path, data / "coco/photos", data / "coco/instances.json", *flags)
    found = json.loads(figures.read_text())
    cells = [name, form, f"{path.stat().st_size / 1e6:.1f}"]
    cells.append("not run" if is_int8 else f"{_engine_ms(path):.3f}")
    cells += [f"{found[key]:.4f}" if key in found else "" for key in ("box_map", "mask_map")]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmark.precision", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("forms", nargs="*", default=FORMS)
    parser.add_argument("--folder", type=Path, help="keep the files here between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in MODELS:
            for form in arguments.forms:
                print(
                    _row(name, form, arguments.data, arguments.folder or Path(scratch)), flush=True
                )


if __name__ == "__main__":
    main()
