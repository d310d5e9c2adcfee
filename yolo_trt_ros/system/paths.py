"""Paths as users write them: with ~, or as package://PACKAGE/FILE."""

from __future__ import annotations

import os
import re
from pathlib import Path

from yolo_trt_ros.core.errors import InputError, suggestion

# One slash too, since a Path swallows the second.
_IN_A_PACKAGE = re.compile(r"package:/+([^/]*)/*(.*)", re.DOTALL)
_INDEX = "share/ament_index/resource_index/packages"


def user_path(text: str | Path) -> Path:
    """A package's files lie in its share folder, as they do for URDF and camera_info_url."""
    if not (found := _IN_A_PACKAGE.fullmatch(str(text))):
        return Path(text).expanduser()
    package, file = found.groups()
    prefixes = [Path(each) for each in os.environ.get("AMENT_PREFIX_PATH", "").split(":") if each]
    for prefix in prefixes:
        if (prefix / _INDEX / package).is_file():
            return prefix / "share" / package / file
    known = [entry.name for prefix in prefixes for entry in (prefix / _INDEX).glob("*")]
    raise InputError(
        f"cannot find {text}: there is no package '{package}'{suggestion(package, known)}; "
        "source the setup.bash of the workspace that has it"
    )


def shipped_config() -> Path:
    """Our config folder: in the checkout, or in the share folder of whatever installed us."""
    package = Path(__file__).absolute().parents[1]
    places = [package.parent, *(above / "share" / package.name for above in package.parents)]
    folders = [place / "config" for place in places]
    return next((each for each in folders if (each / "models/yolox.yaml").is_file()), folders[0])
