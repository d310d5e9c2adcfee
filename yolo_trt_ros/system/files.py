"""Users' paths and small files, and the writing of ours."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yolo_trt_ros.core.errors import InputError, suggestion

log = logging.getLogger(__name__)
MAX_TEXT_BYTES = 4 << 20


def read_small(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            # `read` reserves all that it is asked for. A pipe has no size.
            content = file.read(min(os.fstat(file.fileno()).st_size or limit, limit) + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    if len(content) > limit:
        raise InputError(f"{path} is larger than the limit of {limit} bytes; is it the right file?")
    return content


def read_text(path: Path) -> str:
    try:
        text = read_small(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, as UTF-16 does; save it as UTF-8")
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a path to make a folder at, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).rename(path)


def write_atomically(path: Path, content: bytes) -> None:
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def files_below(folder: Path, leaving_out: Path | None = None) -> Iterator[Path]:
    """In order, through links, and without what is hidden. A dead link counts as a file."""
    seen = {folder.resolve(), (leaving_out or folder).resolve()}

    def walk(here: Path) -> Iterator[Path]:
        for entry in sorted(each for each in here.iterdir() if not each.name.startswith(".")):
            if not entry.is_dir():
                yield entry
            elif entry.resolve() not in seen:  # a link may lead in a circle
                seen.add(entry.resolve())
                yield from walk(entry)

    return walk(folder)


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def key_of(**fields: object) -> str:
    """A digest of named values, which does not depend on how Python prints them."""
    return digest(json.dumps(fields, sort_keys=True).encode())


def read_cached(path: Path) -> bytes:
    """What `write_cached` stored; nothing if that is missing or damaged."""
    try:
        checksum, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return b""
    return content if checksum == digest(content).encode() else b""


def write_cached(path: Path, content: bytes) -> None:
    """For what can be made again, so a failure only costs time."""
    try:
        write_atomically(path, digest(content).encode() + b"\n" + content)
    except OSError as error:
        log.warning("cannot write to the cache (%s); set `cache_dir` to a writable folder", error)


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "yolo_trt_ros"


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
