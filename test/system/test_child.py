"""What comes back from a child process."""

import operator
import os
from pathlib import Path

import pytest

from yolo_trt_ros.system.child import ChildFailed, call_in_child, trouble_with
from yolo_trt_ros.system.files import read_small


def call(function, *arguments):
    return call_in_child(function, *arguments)


def test_a_bug_is_an_internal_error_with_the_childs_traceback():
    with pytest.raises(
        ChildFailed, match=r"(?s)internal error.*Traceback.*KeyError: 'x'"
    ) as raised:
        call(operator.getitem, {}, "x")
    assert not isinstance(raised.value, ValueError)


@pytest.mark.parametrize("function", [read_small, Path.read_bytes])
def test_bad_input_and_a_fault_of_the_machine_stay_one_line(function):
    with pytest.raises(ValueError, match=r"^[^\n]*No such file[^\n]*$"):
        call(function, Path("/nowhere/at/all"))


def test_a_stream_reaches_a_nice_child_and_an_early_error_comes_back():
    stream = [(k, memoryview(bytes([k]) * 10**6)) for k in range(5)]
    assert call_in_child(list, stream=stream) == stream
    assert call_in_child(os.nice, 0, is_nice=True) == 10
    with pytest.raises(ChildFailed, match="TypeError"):
        call_in_child(abs, stream=stream)


def test_foreign_code_is_tried_without_harm():
    assert trouble_with(operator.add, 1, 2) == ""
    assert trouble_with(operator.getitem, {}, "x") == "KeyError: 'x'"
    assert trouble_with(os.abort) == "it crashed with SIGABRT"
