"""object_sizes, as users type it."""

import pytest

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.pipeline.spatial.class_sizes import ClassSizes
from yolo_trt_ros.settings.config import from_parameters
from yolo_trt_ros.settings.parameter_file import read_parameter_file

NAMES = ("person", "fork lift")


@pytest.fixture
def table(tmp_path):
    def of(text):
        (path := tmp_path / "p.yaml").write_text(
            f"/**:\n  ros__parameters:\n    object_sizes: {text}\n", "utf-8"
        )
        values = from_parameters(read_parameter_file(path, "/yolo"))
        return ClassSizes(values).table(NAMES).tolist()

    return of


@pytest.mark.parametrize(
    "text",
    [
        "[fork lift=2.5x1]",
        '["fork lift = 2.5 X 1.0"]',
        '["1=1\u00d72.5"]',
        "fork lift=2.5*1",
        "{fork lift: 2.5x1}",
        "{fork lift: [2.5, 1.0]}",
    ],
)
def test_each_spelling_gives_the_same_size(table, text):
    assert table(text) == [[0, 0, 0], [2.5, 1, 0]]


@pytest.mark.parametrize("size", ["2", "2,5x1", "2.5mx1m", "-2x1", "1x1x1x1", "nanx1", ""])
def test_what_is_no_size_is_refused(table, size):
    with pytest.raises(InputError, match="LENGTHxWIDTH"):
        table(f'["person={size}"]')


def test_a_class_that_the_model_lacks_is_named(table, caplog):
    assert table("[persn=1x1x2]") == [[0, 0, 0]] * 2
    assert "did you mean 'person'" in caplog.text
