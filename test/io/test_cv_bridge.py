"""Rare encodings, with Debian's cv_bridge, which is built for numpy 1."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.bags import serialised

DEBIAN = Path("/usr/lib/python3/dist-packages/cv_bridge")
PICTURE = np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
SCRIPT = """
import sys
sys.path[:0] = sys.argv[1:3]
from yolo_trt_ros.io.image_message import read_frame
for message in sys.argv[3:]:
    try:
        print(read_frame(bytes.fromhex(message))[1].bgr().ravel().tolist())
    except ValueError as error:
        print(error)
"""
pytestmark = pytest.mark.skipif(not DEBIAN.exists(), reason="python3-cv-bridge is not installed")


def convert(python, folder):
    (folder / "cv_bridge").symlink_to(DEBIAN)
    wide = np.pad((PICTURE[..., ::-1].astype(np.uint16) * 257).reshape(3, 12), ((0, 0), (0, 1)))
    messages = [serialised(PICTURE).hex(), serialised(wide, encoding="rgb16", width=4).hex()]
    done = subprocess.run(
        [python, "-c", SCRIPT, folder, Path(__file__).parents[2], *messages],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.slow
def test_rare_encodings_go_through_cv_bridge(tmp_path):
    assert convert("/usr/bin/python3", tmp_path) == [str(list(range(36)))] * 2


@pytest.mark.skipif(np.__version__.startswith("1."), reason="the clash needs numpy 2")
def test_beside_numpy_2_common_encodings_work_and_others_name_the_clash(tmp_path):
    common, rare = convert(sys.executable, tmp_path)
    assert common == str(list(range(36)))
    assert "built for numpy 1" in rare and np.__version__ in rare
