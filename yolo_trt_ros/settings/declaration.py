"""What is declared of a setting, and how a user's value is checked against that."""

from __future__ import annotations

import inspect
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.errors import InputError, one_line, suggestion

START, LIVE, RELOAD = "at start", "live", "live, reloads the model"
# With the words that ROS reads as true and false in a parameter file.
_TRUE, _FALSE = ("true", "1", "y", "yes", "on"), ("false", "0", "n", "no", "off")
AUTO_OR_BOOL = ("auto", "true", "false")


@dataclass(frozen=True)
class Setting:
    """The default's type is the setting's. A list is of words, a dict of `key=value` words."""

    default: Any
    changes: str = START
    limits: tuple[float, float] | None = None
    choices: tuple[Any, ...] = ()
    example: str = ""
    needs: str = ""  # for it to have an effect, such as "queue: all" or "this or that"
    backends: tuple[str, ...] = ()  # those on which it has one
    excludes: str = ""
    flag: str = ""  # where that is not its name with dashes
    launch: str = ""  # its argument of detector.launch.yaml, if it has one
    is_input: bool = False  # it names files that are read
    is_optional: bool = False  # its default stands for None, which ROS lacks
    takes_structure: bool = False  # a list or a mapping in place of text, for its user to check
    changes_results: bool = True
    name: str = ""

    @property
    def constraint(self) -> str:
        choices = ", ".join(map(str, self.choices))
        return "{:g} to {:g}".format(*self.limits) if self.limits else choices

    def parse(self, value: Any) -> Any:
        """The value in its proper type. Text serves for all, since flags and launch arguments are
        text."""
        value = copy(self.default) if value is None else value
        try:
            if isinstance(self.default, list):
                return _words(value, ",")
            if isinstance(self.default, dict):
                return dict(value) if isinstance(value, Mapping) else self._pairs(value)
            if isinstance(value, (str, Real, os.PathLike)):
                parsed = self.scalar(str(value).strip())
                return None if self.is_optional and parsed == self.default else parsed
            if self.takes_structure:
                return value
            raise ValueError("give one value, not a list")
        except ValueError as error:
            raise InputError(f"{self.name} is {str(value)[:80]!r}; {error}") from None

    def scalar(self, text: str) -> Any:
        word = text.lower()
        if isinstance(self.default, bool):
            if word not in (*_TRUE, *_FALSE):
                raise ValueError("use true or false")
            return word in _TRUE
        if not isinstance(self.default, str):
            return self._number(text)
        if self.choices == AUTO_OR_BOOL and word in (*_TRUE, *_FALSE):
            return "true" if word in _TRUE else "false"
        if self.choices and word not in self.choices:
            raise ValueError(f"use one of {self.constraint}{suggestion(text, self.choices)}")
        return word if self.choices else text

    def _number(self, text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        whole = isinstance(self.default, int)
        low, high = self.limits or (-math.inf, math.inf)
        if self.limits and (not low <= number <= high or (whole and number % 1)):
            raise ValueError(f"use a {'whole ' * whole}number in the range {self.constraint}")
        if self.choices and number not in self.choices:
            raise ValueError(f"use one of {self.constraint}")
        return int(number) if whole else number

    def _pairs(self, value: Any) -> dict[str, str]:
        """A class's name may hold an equals sign, and so may an option's value."""
        words = list(map(str, _words(value, ";")))
        if not all("=" in word for word in words):
            raise ValueError("write a list of key=value")
        split = str.partition if self.name.endswith("options") else str.rpartition
        return {key.strip(): item.strip() for key, _, item in (split(w, "=") for w in words)}


def _words(value: Any, separator: str) -> list[str | int]:
    """Whole numbers stay so, since a class's index may also be another's name."""
    if isinstance(value, str):
        value = [word.strip(" '\"") for word in value.strip().strip("[]").split(separator)]
    items = [value] if isinstance(value, (Real, os.PathLike)) else list(value)
    if any(isinstance(item, bool) for item in items):
        raise ValueError("put names such as on, off, yes and no in quotes")
    words = (int(item) if isinstance(item, Integral) else str(item).strip() for item in items)
    return [word for word in words if word != ""]


def setting(*arguments: Any, **keywords: Any) -> Any:
    """A field of a Group, with a Setting's arguments. The docstring under it is its help."""
    declared = Setting(*arguments, **keywords)
    return field(default_factory=lambda: declared.default, metadata={Setting: declared})


def declared_in(*groups: type[Group]) -> dict[str, Setting]:
    own = (each for group in groups for each in fields(group) if Setting in each.metadata)
    return {each.name: replace(each.metadata[Setting], name=each.name) for each in own}


@dataclass(frozen=True)
class Group:
    """Settings that belong together. They are parsed whenever one is made."""

    def __post_init__(self) -> None:
        for name, declared in declared_in(type(self)).items():
            object.__setattr__(self, name, declared.parse(getattr(self, name)))
        for declared in self.given():
            if declared.excludes and getattr(self, declared.excludes):
                raise InputError(f"set only one of {declared.name} and {declared.excludes}")

    def given(self, *groups: type[Group]) -> Iterator[Setting]:
        """Those that are not at their default."""
        for name, declared in declared_in(*groups or [type(self)]).items():
            if getattr(self, name) not in (declared.default, None):
                yield declared

    def unused(self, *groups: type[Group], prefix: str = "") -> Iterator[str]:
        """A warning for each that is set while its feature is off."""
        for declared in self.given(*groups):
            if declared.needs and not self._has(declared.needs):
                needs = " or ".join(f"`{prefix}{each}`" for each in declared.needs.split(" or "))
                yield f"`{prefix}{declared.name}` has no effect without {needs}"

    def _has(self, needs: str) -> bool:
        options = (each.partition(": ") for each in needs.split(" or "))
        return any(getattr(self, k) == v if v else getattr(self, k) for k, _, v in options)


@cached
def _docstrings(module: str) -> dict[str, str]:
    source = inspect.getsource(sys.modules[module])
    found = re.findall(
        r'^    (\w+): [^=\n]+= setting\((?:(?!""").)*"""(.*?)"""', source, re.M | re.S
    )
    return {name: one_line(text) for name, text in found}


def help_of(name: str, group: type[Group]) -> str:
    """It is read from the source, and only when it is asked for."""
    owner = next(each for each in group.__mro__ if name in vars(each).get("__annotations__", ()))
    return _docstrings(owner.__module__)[name]
