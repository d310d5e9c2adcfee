"""The manual, the import contract and the tests follow the folders."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "yolo_trt_ros"
FOLDERS = [path.parent for path in PACKAGE.rglob("__init__.py")]


def test_the_manual_lists_the_folders_in_the_order_of_the_import_contract():
    layers = re.search(r"layers = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.S)[1]
    listed = re.findall(r"^\| `(\w+)/` ", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert listed == re.findall(r"\w+", layers)


def test_each_folder_of_tests_is_named_for_one_of_the_package():
    tested = {path.parent.relative_to(ROOT / "test") for path in (ROOT / "test").rglob("test_*.py")}
    assert tested - {folder.relative_to(PACKAGE) for folder in FOLDERS} == {
        Path("project"),
        Path("releases"),
    }


def test_no_modules_import_each_other_in_a_circle():
    """Imports within functions and for type checking count too."""
    graph = pytest.importorskip("grimp").build_graph("yolo_trt_ros", cache_dir=None)
    for module in graph.modules:
        assert not any(
            module in graph.find_upstream_modules(each)
            for each in graph.find_modules_directly_imported_by(module)
        ), module


def test_no_two_classes_have_one_name():
    names = [
        name
        for path in PACKAGE.rglob("*.py")
        for name in re.findall(r"^class (\w+)", path.read_text(), re.M)
    ]
    assert [name for name, count in Counter(names).items() if count > 1] == []
