"""Finds the libraries that scripts/install-jetson put beside the system's, not over them."""

import sys
from pathlib import Path


def use_installed_libraries() -> None:
    """`ros2 launch` starts the system's Python, whoever built the workspace and however."""
    if sys.prefix != sys.base_prefix:
        return
    python = f"python{sys.version_info.major}.{sys.version_info.minor}"
    libraries = Path.home() / ".local/share/yolo_trt_ros/venv/lib" / python / "site-packages"
    if libraries.is_dir() and str(libraries) not in sys.path:
        # Where a virtual environment's own packages would stand: just before the system's.
        is_site = (Path(entry).name in ("dist-packages", "site-packages") for entry in sys.path)
        sys.path.insert(
            next((i for i, site in enumerate(is_site) if site), len(sys.path)), str(libraries)
        )
