"""What Python 3.8, as on JetPack 5, lacks. Annotations need only `from __future__`."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING

cached = functools.lru_cache(maxsize=None)

# For sequences of one length. The check is for our own slips, so 3.8 can do without it.
if TYPE_CHECKING or sys.version_info < (3, 10):
    zip_equal = zip
else:
    zip_equal = functools.partial(zip, strict=True)


def without_prefix(text: str, prefix: str) -> str:
    return text[len(prefix) :] if text.startswith(prefix) else text


def without_suffix(text: str, suffix: str) -> str:
    return text[: len(text) - len(suffix)] if text.endswith(suffix) else text
