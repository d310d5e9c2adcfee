"""A Detector in a forked child works or says why not. It never hangs."""

import subprocess
import sys

import pytest

FORKING = """
import gc, os, signal, sys, threading
from yolo_trt_ros import Detector
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

picture = moving_scene(0).picture
detector = Detector(SAMPLE_MODEL, sys.argv[1], threads=2)
detector.detect([picture])
inside, forked = threading.Event(), threading.Event()

def frames():
    inside.set()
    forked.wait()
    yield picture

if sys.argv[2] == "busy":
    threading.Thread(target=detector.detect, args=(frames(),)).start()
    inside.wait()
if not (child := os.fork()):
    signal.alarm(20)
    try:
        print("child found", len(detector.detect([picture])[0]), flush=True)
    except ValueError as error:
        print(error, flush=True)
    detector.close()
    del detector
    gc.collect()
    os._exit(0)
forked.set()
print("status", os.waitpid(child, 0)[1], "parent found", len(detector.detect([picture])[0]))
"""


@pytest.mark.parametrize("state", ["idle", "busy"])
@pytest.mark.slow
def test_a_forked_child_detects_or_names_the_fork_and_can_close(backend, state):
    output = subprocess.check_output([sys.executable, "-c", FORKING, backend, state], text=True)
    works = (backend, state) == ("onnxruntime", "idle")
    assert ("child found 3" if works else "did not survive a fork") in output
    assert "status 0 parent found 3" in output
