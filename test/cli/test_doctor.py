"""`yolo_trt doctor`."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from yolo_trt_ros.cli.doctor import jetpack

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_doctor_knows_which_jetpacks_are_supported():
    assert jetpack("# R36 (release), REVISION: 4.3, GCID: 38968081") == "Jetson Linux 36.4.3"
    assert jetpack("# R35 (release), REVISION: 2.1, GCID: 32413640") == "Jetson Linux 35.2.1"
    for older in ("# R35 (release), REVISION: 1.0", "# R32 (release), REVISION: 7.4"):
        with pytest.raises(ValueError, match=r"older than JetPack 5\.1"):
            jetpack(older)


@pytest.mark.parametrize(("missing", "code"), [("numpy", 2), ("cv2", 2), ("scipy", 0)])
def test_doctor_runs_without_a_library_and_says_how_to_get_it(missing, code):
    script = f"import sys; sys.modules['{missing}'] = None; from yolo_trt_ros.cli.main import main; sys.exit(main(['doctor']))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == code and "Traceback" not in done.stderr
    assert any(
        f"needs {missing}" in line and "pip install" in line for line in done.stdout.splitlines()
    )
    assert "JetPack 5.1 to 7" in done.stdout


def doctor_beside(folder, module, content):
    """With a broken copy of a library ahead of the real one, for the children too."""
    (folder / f"{module}.py").write_text(content)
    environment = {**os.environ, "PYTHONPATH": f"{folder}:{ROOT}", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "yolo_trt_ros", "doctor"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("import os; os.abort()", r"crashed with SIGABRT.*cores are offline.*1\.18\.1"),
        ("__version__ = '1.0'", "no attribute 'SessionOptions'"),
    ],
)
def test_doctor_finds_an_onnx_runtime_that_is_there_but_does_not_work(tmp_path, content, message):
    done = doctor_beside(tmp_path, "onnxruntime", content)
    assert done.returncode == 2 and re.search(f"MISSING +onnxruntime.*{message}", done.stdout)
    assert "huggingface_hub" in done.stdout


def test_doctor_names_the_package_of_a_missing_dla_compiler(tmp_path):
    failure = "raise ImportError('libnvdla_compiler.so: cannot open shared object file')"
    done = doctor_beside(tmp_path, "tensorrt", failure)
    assert "apt install nvidia-l4t-dla-compiler" in done.stdout
    assert re.search(r"ok +onnxruntime .* runs a model", done.stdout)
    if importlib.util.find_spec("cuda"):
        assert re.search(r"ok +cuda-bindings +NVRTC .* compiles for sm_87", done.stdout)


def test_doctor_finds_a_library_that_imports_but_is_too_old(tmp_path):
    (tmp_path / "scipy").mkdir()
    (tmp_path / "scipy/optimize.py").write_text("def linear_sum_assignment(cost_matrix): pass")
    done = doctor_beside(tmp_path, "scipy/__init__", "__version__ = '1.3.3'")
    assert re.search(r"missing +scipy .*1\.3\.3 does not work.*maximize.*scipy>=1\.6", done.stdout)
