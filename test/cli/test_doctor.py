"""`yolo_trt doctor`."""

import subprocess
import sys
from pathlib import Path

import pytest

from yolo_trt_ros.cli.doctor import jetpack

ROOT = Path(__file__).parents[2]


def test_doctor_knows_which_jetpacks_are_supported():
    assert jetpack("# R36 (release), REVISION: 4.3, GCID: 38968081") == "Jetson Linux 36.4.3"
    with pytest.raises(ValueError, match="JetPack 4 or 5, which are not supported"):
        jetpack("# R35 (release), REVISION: 4.1, GCID: 33958178")


@pytest.mark.parametrize(("missing", "code"), [("numpy", 2), ("cv2", 2), ("rosbags", 0)])
def test_doctor_runs_without_a_library_and_says_how_to_get_it(missing, code):
    script = f"import sys; sys.modules['{missing}'] = None; from yolo_trt_ros.cli.main import main; sys.exit(main(['doctor']))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == code and "Traceback" not in done.stderr
    assert any(
        f"needs {missing}" in line and "pip install" in line for line in done.stdout.splitlines()
    )
    assert "JetPack 4 and 5 are not supported" in done.stdout
