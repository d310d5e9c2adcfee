"""Checks the CUDA driver names in our source against the bindings that are on the path."""

import re
from pathlib import Path

from yolo_trt_ros.gpu import bindings


def assert_the_driver_has_what_we_call():
    source = Path(bindings.__file__).read_text()
    names = set(re.findall(r"driver\.((?:cu|CU)\w+)", source))
    assert len(names) >= 7 and not names - set(dir(bindings.cuda_module("driver")))
    assert "(hGraph, unsigned long long flags)" in bindings.graph_instantiator().__doc__
