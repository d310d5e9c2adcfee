"""yolo_trt eval"""

from __future__ import annotations

import argparse
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.common import print_table
from yolo_trt_ros.cli.shared.inputs import refuse_overwriting
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.io.overlay_files import PictureFolder
from yolo_trt_ros.models.classes import read_labels
from yolo_trt_ros.offline.evaluation import plots
from yolo_trt_ros.offline.evaluation.annotations import Annotations
from yolo_trt_ros.offline.evaluation.baseline import FEWEST_PICTURES, Change, Measure, changes
from yolo_trt_ros.offline.evaluation.evaluate import (
    FEWEST_FOR_ADVICE,
    Evaluation,
    annotated_pictures,
    evaluate,
)
from yolo_trt_ros.offline.evaluation.matches import confusion_matrix
from yolo_trt_ros.offline.evaluation.mistakes import worst_pictures
from yolo_trt_ros.offline.evaluation.pixels import labelled_pictures, measures_of, pixel_counts
from yolo_trt_ros.offline.evaluation.yolo_data import YoloData, label_file
from yolo_trt_ros.settings.config import SETTINGS
from yolo_trt_ros.settings.groups import RUNNING_A_MODEL
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import write_atomically

log = logging.getLogger(__name__)
CONFUSED_CLASSES = 256
T = TypeVar("T")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", help=common.MODEL_HELP)
    flag(
        "pictures", type=common.user_path, help="an Ultralytics data.yaml, or a folder of pictures"
    )
    flag(
        "annotations",
        nargs="?",
        type=common.user_path,
        help="for a folder: COCO JSON, data.yaml, or a folder of label PNGs",
    )
    flag("--split", metavar="NAME", help="of a data.yaml (default: val, or its only one)")
    common.add_path(parser, "--categories", "FILE", "names the label PNGs' values, one a line")
    flag(
        "--baseline", metavar="MODEL", help="exit with code 1 if this other model is really better"
    )
    common.add_path(parser, "--out", "DIR", "draw the worst misses and false objects")
    common.add_path(parser, "--json", "FILE", "write the figures")
    common.add_path(parser, "--plots", "DIR", "draw the curves and the confusion")
    common.add_flags(parser, *RUNNING_A_MODEL, score_threshold=0.001, iou_threshold=0.7)


def _truth(arguments: argparse.Namespace) -> Annotations | YoloData:
    file = arguments.annotations or arguments.pictures
    folder = arguments.pictures if arguments.annotations else None
    if folder and arguments.split:
        log.warning("--split has no effect: a folder of pictures is given")
    if file.suffix.lower() in (".yaml", ".yml"):
        return YoloData(file, arguments.split, folder)
    if not folder:
        raise InputError("give a data.yaml, or a folder of pictures and their COCO annotation file")
    return Annotations(file)


def _print_classes(found: Evaluation) -> None:
    columns = [name for name in next(iter(found.classes.values())) if not name.endswith("50")]
    heads = [name.replace("_ap", " AP").replace("f1", "F1") for name in columns]
    rows = ([name, *(own.get(column) for column in columns)] for name, own in found.classes.items())
    print_table(["class", *heads], rows)
    pairs = [f"{name}={score}" for name, score in found.class_thresholds.items()]
    print(f"The thresholds with the best F1, for classes with {FEWEST_FOR_ADVICE} objects or more:")
    print(f"class_thresholds: {json.dumps(pairs or '', ensure_ascii=False)}")


def _check_enough(arguments: argparse.Namespace, pictures: int) -> None:
    if arguments.baseline and pictures < FEWEST_PICTURES:
        raise InputError(f"--baseline needs {FEWEST_PICTURES} pictures or more; label some more")


def _of_each_model(
    arguments: argparse.Namespace, measure: Callable[[LoadedModel], T], **settings: Any
) -> Iterator[T]:
    """MODEL, and then any baseline."""
    for overrides in ({}, common.other_model(arguments.baseline))[: 1 + bool(arguments.baseline)]:
        with common.load_model(arguments, **settings, **overrides) as loaded:
            common.check_measured_precision(loaded, arguments.precision)
            yield measure(loaded)


def _conclude(
    arguments: argparse.Namespace,
    figures: dict[str, Any],
    sides: Sequence[Mapping[str, Mapping[str, Measure]]],
) -> int:
    """`sides` are the baseline's measures, if there is one, and the model's."""
    worse = []
    for kind in sides[0] if arguments.baseline else ():
        if kind not in sides[1]:
            print(f"note: only the baseline has a {kind}")
            continue
        found = changes(sides[0][kind], sides[1][kind], figures["pictures"])
        print(f"\n{kind} beside the baseline; the 95% intervals hold for all classes together")
        rows = ([name, *own[:-1], "WORSE" * own.worse] for name, own in found.items())
        print_table(["class", *Change._fields[:-1], ""], rows)
        figures.setdefault("baseline", {})[kind] = {
            name: own._asdict() for name, own in found.items()
        }
        worse += [f"{kind} of {name}" for name, own in found.items() if own.worse]
    if arguments.baseline:
        print(
            f"WORSE: {', '.join(worse)}" if worse else "no loss beyond the noise of these pictures"
        )
    common.write_json(arguments.json, figures)
    return int(bool(worse))


def _of_pixels(arguments: argparse.Namespace) -> int:
    for name in (name for name in ("plots", "split", "out") if getattr(arguments, name)):
        log.warning("--%s has no effect with label PNGs", name)
    pictures = labelled_pictures(arguments.pictures, arguments.annotations)
    categories = arguments.categories and read_labels(arguments.categories)
    _check_enough(arguments, len(pictures))
    usual = {name: SETTINGS[name].default for name in ("score_threshold", "iou_threshold")}
    counts, *before = _of_each_model(
        arguments, lambda loaded: pixel_counts(loaded, pictures, categories), **usual
    )
    classes = {name: {"iou": float(np.divide(*each.sum(0)))} for name, each in counts.items()}
    mean = float(np.mean([each["iou"] for each in classes.values()]))
    print(f"{len(pictures)} pictures\nmean IoU {mean:.4f}")
    print_table(["class", "IoU"], ([name, each["iou"]] for name, each in classes.items()))
    figures = {"pictures": len(pictures), "mean_iou": mean, "classes": classes}
    return _conclude(arguments, figures, [{"IoU": measures_of(each)} for each in (*before, counts)])


def run(arguments: argparse.Namespace) -> int:
    drawn = [arguments.plots / name for name in plots.FILES] if arguments.plots else []
    refuse_overwriting(arguments, arguments.json, *drawn)
    if arguments.annotations and arguments.annotations.is_dir():
        return _of_pixels(arguments)
    if arguments.categories:
        raise InputError("--categories is for a folder of label PNGs; leave it out")
    require("pycocotools.cocoeval", "eval")
    if drawn:
        require("matplotlib.figure", "--plots")
    if isinstance(truth := _truth(arguments), YoloData):
        pictures, files = truth.annotated, [common.user_path(p.name) for p in truth.annotated]
        read = argparse.Namespace(pictures=[*files, *map(label_file, files)])
        refuse_overwriting(read, arguments.json, *drawn)
    else:
        pictures = annotated_pictures(arguments.pictures, truth)
    most = max(len(picture.objects) for picture in pictures.values())
    usual = SETTINGS["max_detections"]
    room = arguments.max_detections or min(max(2 * most, usual.default), max(usual.limits or ()))
    _check_enough(arguments, len(pictures))
    folder = PictureFolder(arguments.out) if arguments.out else None
    found, *before = _of_each_model(
        arguments, lambda loaded: evaluate(loaded, pictures, truth), max_detections=room
    )
    figures: dict[str, Any] = {"pictures": len(pictures)}
    count = f"{len(pictures)} of the {len(truth.pictures)} annotated pictures"
    print(f"{count}, {found.detections} detections")
    for name, (overall, at_half) in found.precisions.items():
        figures.update({f"{name}_map": overall, f"{name}_map50": at_half})
        print(f"{name} mAP {overall:.4f}   {name} mAP50 {at_half:.4f}")
    for note in found.notes:
        print(f"note: {note}")
    _print_classes(found)
    figures.update(
        notes=found.notes, classes=found.classes, class_thresholds=found.class_thresholds
    )
    shown, counts = confusion_matrix(found.confusion, found.categories, CONFUSED_CLASSES)
    figures["confusion"] = {"classes": shown, "counts": counts.tolist()}
    for name, content in plots.plots_of(found).items() if drawn else ():
        write_atomically(arguments.plots / name, content)
    for name, picture in worst_pictures(list(pictures), *before, found) if folder else ():
        print(f"mistakes: {folder and folder.save(name, picture)}")
    return _conclude(arguments, figures, [each.measures() for each in (*before, found)])
