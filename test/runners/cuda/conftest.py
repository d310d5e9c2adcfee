from dataclasses import replace

import pytest

from yolo_trt_ros.gpu.context import the_gpu


@pytest.fixture(params=["discrete", "mapped"])
def either_memory(request, monkeypatch):
    """The same real GPU, run with transfers and as a Jetson's is, through mapped memory."""
    gpu = replace(the_gpu(), integrated=request.param == "mapped")
    monkeypatch.setattr("yolo_trt_ros.runners.cuda.runner.the_gpu", lambda: gpu)
