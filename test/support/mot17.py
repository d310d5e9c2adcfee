"""Tracking on MOT17, scored by TrackEval under its own rules."""

import configparser
import contextlib
import io

import numpy as np

from yolo_trt_ros import Tracker


def tracked_rows(folder, score, with_motion):
    info = configparser.ConfigParser()
    info.read(folder / "seqinfo.ini")
    rate, length = (int(info["Sequence"][key]) for key in ("frameRate", "seqLength"))
    found = np.loadtxt(folder / "det.txt.gz", delimiter=",")
    motions, tracker, rows = np.loadtxt(folder / "gmc.txt.gz")[:, 1:7], Tracker(score), []
    for frame in range(1, length + 1):
        now = found[(found[:, 0] == frame) & (found[:, 6] >= 0.1)]
        corners = np.hstack([now[:, 2:4], now[:, 2:4] + now[:, 4:6]])
        motion = motions[frame - 1].reshape(2, 3) if with_motion else None
        now[:, 1] = tracker.update(
            corners, now[:, 6], np.zeros(len(now), int), frame / rate, motion
        )
        assert now[now[:, 6] > score, 1].all()
        rows.append(now[now[:, 1] > 0])
    return np.vstack(rows), length


def scores(data, scratch, score=0.6, with_motion=True):
    """HOTA, IDF1 and id switches of each sequence, and of "all"."""
    import trackeval

    lengths = {}
    for folder in sorted((data / "mot17").iterdir()):
        rows, lengths[folder.name] = tracked_rows(folder, score, with_motion)
        truth = np.loadtxt(folder / "gt.txt.gz", delimiter=",")
        for path, values in (
            (f"{folder.name}/gt/gt.txt", truth),
            (f"ours/data/{folder.name}.txt", rows),
        ):
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            np.savetxt(scratch / path, values, "%.10g", ",")
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = trackeval.datasets.MotChallenge2DBox(
            {
                "GT_FOLDER": str(scratch),
                "TRACKERS_FOLDER": str(scratch),
                "TRACKERS_TO_EVAL": ["ours"],
                "SEQ_INFO": lengths,
                "SKIP_SPLIT_FOL": True,
            }
        )
        metrics = [
            trackeval.metrics.HOTA(),
            trackeval.metrics.Identity(),
            trackeval.metrics.CLEAR(),
        ]
        sequences = {
            name: dataset.get_preprocessed_seq_data(
                dataset.get_raw_seq_data("ours", name), "pedestrian"
            )
            for name in lengths
        }
        results = [{name: m.eval_sequence(s) for name, s in sequences.items()} for m in metrics]
    for metric, result in zip(metrics, results):
        result["all"] = metric.combine_sequences(result)
    hota, identity, clear = results
    return {
        name: (
            100 * hota[name]["HOTA"].mean(),
            100 * identity[name]["IDF1"],
            int(clear[name]["IDSW"]),
        )
        for name in hota
    }
