"""The installer's folder under a Python that is in no virtual environment, as on a robot."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
WHERE = """
import importlib, json, sys
before = list(sys.path)
import yolo_trt_ros
{then}
names = "only_theirs only_ours fine newer old PIL shared.old shared.other".split()
print(json.dumps([sys.path[: len(before)] == before, {{n: importlib.import_module(n).PLACE for n in names}}]))
"""


def install(site, name, version, module, requires=()):
    (file := site / module).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"PLACE = {'system' if site.name == 'dist-packages' else 'folder'!r}")
    (info := site / f"{name}-{version}.dist-info").mkdir()
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    (info / "METADATA").write_text("\n".join(["Metadata-Version: 2.1", *fields, ""]))
    (info / "RECORD").write_text(f"{module},,\n")


@pytest.fixture
def where(tmp_path):
    """Runs a program; says whether its path kept its order, and where each library came from."""
    system = tmp_path / "dist-packages"
    folder = tmp_path / f".local/share/yolo_trt_ros/venv/lib/{PYTHON}/site-packages"
    needs = [
        "fine>=1",
        "fine>=2; extra == 'more'",
        "newer<3",
        "old (!=2.1,>=2.0.0)",
        "Shared.Old>=2",
    ]
    install(system, "only_theirs", "1", "only_theirs.py")
    install(system, "shared_other", "1", "shared/other/__init__.py")
    install(folder, "only_ours", "1", "only_ours/__init__.py", needs)
    for name, module, theirs, ours in (
        ("fine", "fine/__init__.py", "1.5", "2"),
        ("newer", "newer.py", "3", "2"),
        ("old", "old.py", "1.9", "2"),
        ("pillow", "PIL/__init__.py", "7.0", "11.0"),
        ("shared_old", "shared/old/__init__.py", "1", "2"),
    ):
        install(system, name, theirs, module)
        install(folder, name, ours, module)

    def run(then=""):
        environment = {**os.environ, "HOME": str(tmp_path), "PYTHONPATH": f"{ROOT}:{system}"}
        command = [Path(sys.base_prefix, "bin", PYTHON), "-S", "-c", WHERE.format(then=then)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        is_in_order, places = json.loads(done.stdout.splitlines()[-1])
        return is_in_order, {name for name, place in places.items() if place == "folder"}

    return run


def test_a_users_program_gets_only_what_the_system_lacks_or_has_too_old(where):
    assert where() == (True, {"only_ours", "old", "PIL", "shared.old"})


@pytest.mark.parametrize(
    "start", ["cli.main import main; main(['doctor'])", "ros.main import main; main()"]
)
def test_our_executables_get_all_that_the_installer_chose(where, start):
    chosen = {"only_ours", "fine", "newer", "old", "PIL", "shared.old"}
    assert where(f"from yolo_trt_ros.{start}") == (False, chosen)
