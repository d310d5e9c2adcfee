"""`prompts` and `examples` as vectors: data that a running model can be given."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo_trt_ros.backends.onnxruntime import open_session
from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.detector import examples as from_examples
from yolo_trt_ros.io.examples import Example, list_examples
from yolo_trt_ros.models.classes import HOW_TO_FIND, Gallery
from yolo_trt_ros.models.classifier import ClassifierModel, unit
from yolo_trt_ros.models.source import ModelSource
from yolo_trt_ros.models.tensors import NO_INPUTS, PROMPTS, Inputs, TensorSpec
from yolo_trt_ros.settings.config import Config
from yolo_trt_ros.system.child import ChildDied, call_in_child
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import key_of, read_cached, user_path, write_cached

# A word is added to a name's examples, with this weight: its own if it is among the prompts.
OWN_WORD, ANY_WORD = 2.0, 0.5
REVISION = 1  # of the cached vectors


class Vocabulary(NamedTuple):
    names: tuple[str, ...] = ()  # of a prompted detector's classes
    inputs: Inputs = NO_INPUTS
    gallery: Gallery | None = None


def _state_of(path: Path) -> tuple[str, int, int]:
    return str(path.absolute()), path.stat().st_size, path.stat().st_mtime_ns


def _cached(folder: Path, make: Callable[[], np.ndarray], **key: object) -> np.ndarray:
    if stored := read_cached(path := folder / "vectors" / key_of(revision=REVISION, **key)[:32]):
        return np.asarray(np.load(io.BytesIO(stored)))
    if not np.isfinite(vectors := make()).all():
        raise InputError("the model gives vectors that are not finite; export it again")
    np.save(content := io.BytesIO(), vectors)
    write_cached(path, content.getvalue())
    return vectors


class TextEncoder:
    """It is loaded with the model, since loading it later would hold up the frames."""

    def __init__(self, source: ModelSource, config: Config) -> None:
        given, self._folder = source.description, config.cache_path
        if not (given.text_encoder and given.tokenizer):
            raise InputError(
                f"{source} takes prompts, and its `text_encoder` and `tokenizer` are not named; "
                "give the model.yaml that `export-prompted` wrote, as `model` or `description`"
            )
        self._template, self._file = given.prompt_template or "NAME", Path(given.text_encoder)
        tokenizers = require("tokenizers", "a prompted model")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(given.tokenizer)
            # From 1.0, which needs Python 3.11, only a compiled one encodes.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            self._state = _state_of(self._file)
        except Exception as error:  # it raises plain Exceptions
            raise InputError(
                f"cannot read {given.tokenizer} or {self._file} ({one_line(error, 200)}); copy "
                "the whole folder that `export-prompted` wrote"
            ) from error
        self._session = open_session(self._file, config.threads)

    def vector(self, word: str) -> np.ndarray:
        (tokens,) = self._session.get_inputs()
        ids = self._tokenizer.encode(self._template.replace("NAME", word[:1000])).ids
        if (spare := tokens.shape[1] - len(ids)) < 0:
            raise InputError(
                f"the prompt '{word[:60]}' is too long: it takes {len(ids)} tokens, and the text "
                f"encoder {tokens.shape[1]}; use fewer words"
            )
        feed = {tokens.name: np.array([ids + [0] * spare], np.int64)}
        return _cached(
            self._folder,
            lambda: unit(self._session.run(None, feed)[0][0]),
            encoder=self._state,
            ids=ids,
        )


class Teacher:
    """Makes the vocabularies of one model. `classifier` is one that gives vectors."""

    def __init__(
        self,
        source: ModelSource,
        slots: TensorSpec | None,
        classifier: tuple[ModelSource, ClassifierModel] | None,
        config: Config,
    ) -> None:
        self._source, self._slots, self._classifier = source, slots, classifier
        self._text, self._folder = slots and TextEncoder(source, config), config.cache_path
        self._last: tuple[object, Vocabulary] = None, Vocabulary()

    def vocabulary(self, config: Config, anew: bool = False) -> Vocabulary:
        """Unless it is asked for `anew`, a folder of examples is read only once."""
        if anew or self._last[0] != (config.prompts, config.examples):
            self._last = (config.prompts, config.examples), self._made(config)
        return self._last[1]

    def _of_examples(
        self,
        make: Callable[..., np.ndarray],
        source: ModelSource,
        examples: Sequence[Example],
        *more: object,
    ) -> dict[str, np.ndarray]:
        files = [(name, _state_of(path), boxes) for name, path, boxes in examples]
        key = {"model": _state_of(source.path), "read": str(source.description), "examples": files}
        try:
            vectors = _cached(
                self._folder, lambda: call_in_child(make, source, examples, *more), **key
            )
        except ChildDied as error:
            raise InputError(f"reading the examples ended with {error}; free some memory") from None
        return dict(zip(dict.fromkeys(each.name for each in examples), vectors))

    def _made(self, config: Config) -> Vocabulary:
        words, gallery = list(map(str, config.prompts)), None
        examples = list_examples(user_path(config.examples)) if config.examples else []
        if examples and self._classifier:
            source, model = self._classifier
            named, examples = (
                self._of_examples(from_examples.for_classifier, source, examples, model),
                [],
            )
            gallery = Gallery(tuple(named), np.array(list(named.values())))
        if not (self._slots and self._text):
            if words or examples:
                raise InputError(
                    f"{self._source.path.name} has fixed classes, so it takes no `prompts`, and "
                    f"`examples` only with a `classifier` that gives vectors{HOW_TO_FIND}"
                )
            return Vocabulary(gallery=gallery)
        names = tuple(dict.fromkeys([*words, *(each.name for each in examples)]))
        if len(names) > (room := self._slots.shape[1]):
            raise InputError(f"{len(names)} prompts are too many; this model has room for {room}")
        if not (names or config.build_only):
            raise InputError(
                f"{self._source.path.name} finds what it is asked for; set `prompts` or `examples`"
            )
        vectors = np.zeros(self._slots.shape[1:], np.float32)
        for slot, name in enumerate(names):
            vectors[slot] = self._text.vector(name if name in words else "object")
        shown = (
            self._of_examples(from_examples.for_detector, self._source, examples)
            if examples
            else {}
        )
        for name, vector in shown.items():
            weight = OWN_WORD if name in words else ANY_WORD
            vectors[names.index(name)] = unit(vector + weight * vectors[names.index(name)])
        return Vocabulary(names, {PROMPTS: vectors}, gallery)
