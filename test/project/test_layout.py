"""The manual, the import contract and the tests follow the folders."""

import re
from pathlib import Path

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
