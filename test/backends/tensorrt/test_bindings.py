"""Each TensorRT name and signature that we use, against the versions that we cannot run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.packages import side_installed

SCRIPT = Path(__file__).parents[2] / "support/check_bindings.py"


@pytest.mark.parametrize(
    ("requirement", "strongly_typed"),
    [
        ("tensorrt-bindings==8.6.1", [False, False, False]),
        ("tensorrt-cu12-bindings==10.3.0", [True, False, False]),
        ("tensorrt-cu13-bindings==10.13.3.9", [True, False, False]),
        ("tensorrt-cu13-bindings==11.4.0.106", [True, True, True]),
    ],
)
@pytest.mark.slow
def test_every_name_and_call_exists(tmp_path, requirement, strongly_typed):
    if sys.version_info < (3, 9):
        pytest.skip("the check needs ast.unparse")
    if "8.6" in requirement and sys.version_info >= (3, 12):
        pytest.skip("TensorRT 8.6 has no bindings for Python 3.12")
    folder, major = side_installed(requirement), requirement.partition("==")[2].split(".")[0]
    (module,) = folder.glob("tensorrt_bindings/tensorrt*.so")
    wanted = subprocess.run(
        ["nm", "-Du", module], capture_output=True, text=True, check=True
    ).stdout
    symbols = re.findall(r" U ((?:create|get|init|_ZN\d+nv)\w+)$", wanted, re.M)
    (tmp_path / "empty.c").write_text(
        "".join(f"void* {name}(void) {{ return 0; }}\n" for name in symbols)
    )
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser", "nvparsers"):
        subprocess.run(
            ["cc", "-shared", tmp_path / "empty.c", "-o", tmp_path / f"lib{library}.so.{major}"],
            check=True,
        )
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(folder), str(SCRIPT.parents[2])]),
        "LD_LIBRARY_PATH": os.pathsep.join([str(tmp_path), os.environ.get("LD_LIBRARY_PATH", "")]),
    }
    script = "import runpy, sys; runpy.run_path(sys.argv[1])"
    done = subprocess.run(
        [sys.executable, "-c", script, SCRIPT], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    (tmp_path / "report.json").write_text(done.stdout)
    assert report["problems"] == []
    assert report["strongly_typed"] == strongly_typed
    assert {
        "IExecutionContext.execute_async_v3",
        "Builder.build_serialized_network",
        "ICudaEngine.get_tensor_dtype",
    } <= set(report["checked"])
    assert ("BuilderFlag.FP16" in report["checked"]) == (major != "11")
    assert len(report["checked"]) > 50 and not any(
        "binding" in name.partition(".")[2] for name in report["checked"]
    )
