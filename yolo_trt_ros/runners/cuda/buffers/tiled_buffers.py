"""A frame with tiles: one upload, then its batches and the merge in one graph."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from yolo_trt_ros.core.result import Result
from yolo_trt_ros.gpu.bindings import Graph, capture
from yolo_trt_ros.gpu.memory import Memory
from yolo_trt_ros.models.classes import Selection
from yolo_trt_ros.runners.cuda.buffers.frame_buffers import (
    LOGITS,
    TRUNCATED,
    FrameBuffers,
    Reports,
    Shared,
)
from yolo_trt_ros.runners.cuda.buffers.masks import StoredLogits
from yolo_trt_ros.runners.cuda.job import STRUCT_BYTES, describe_view
from yolo_trt_ros.runners.merge import joined_result

# Each view starts with room for this many masks of its full size, and gets more when it needs it.
FIRST_MASK_ROOM = 16


class TiledBuffers(FrameBuffers):
    def __init__(self, shared: Shared, may_capture: bool) -> None:
        super().__init__(shared)
        self._may_capture, self._sized = may_capture, Memory()
        self._graphs: dict[tuple[int, bool], Graph | None] = {}  # by what `_enqueue` takes
        self._view_room = self._logit_room = 0
        self._make_room_for(1)

    def _make_room_for(self, views: int) -> None:
        """For whole batches. What the graphs point at moves, so they go."""
        shared, memory, batch = self._shared, self._sized, self._model.geometry.batch
        self._free_sized()
        views = -(-views // batch) * batch
        self._on_device = shared.kernels.new_jobs(memory, views, leading=1)
        limit = shared.task.max_detections
        self.jobs, self.reports = self._on_device.array, Reports(shared.task, memory, views)
        self.jobs["report"][1:], pieces = self.reports.addresses, views * limit
        for name, struct in (("kept", "Candidate"), ("windows", "Window")):
            each = STRUCT_BYTES[struct] * limit
            self.jobs[name][1:] = memory.device(each * views).address + each * np.arange(views)
        sizes = {
            "counters": STRUCT_BYTES["Counters"],
            "keys": 8 << pieces.bit_length(),
            "pieces": STRUCT_BYTES["Piece"] * pieces,
            "objects": STRUCT_BYTES["Object"] * limit,
            "members": 4 * pieces,
            "windows": STRUCT_BYTES["Window"] * pieces,
            "owners": 8 * pieces,
        }
        for name, size in sizes.items():
            self.jobs[name][0] = memory.device(size).address
        merged = memory.pinned(STRUCT_BYTES["Report"] + 12 * pieces)
        self.jobs["report"][0], self._header = merged.address, merged.bytes.view(np.int32)
        self._members = merged.bytes[STRUCT_BYTES["Report"] :].view(np.int32).reshape(-1, 3)
        self._view_room = views

    def _free_sized(self) -> None:
        while self._graphs:
            if graph := self._graphs.popitem()[1]:
                graph.close()
        self._view_room = 0
        self._sized.close()

    def _describe_views(self, selection: Selection, masks: bool) -> None:
        placements = self._placements
        if len(placements) > self._view_room:
            self._make_room_for(len(placements))
        self.skip()
        for job, at in zip(self.jobs, (placements[0], *placements)):
            describe_view(job, self._model, self.pixels.stored, at, selection)
        self.jobs["view_count"][0] = len(placements)
        if masks:
            largest = max(map(self._largest_mask, placements[:2]))
            self._give_logits(int(FIRST_MASK_ROOM * largest))

    def _give_logits(self, room: int) -> None:
        views = self.jobs[1 : len(self._placements) + 1]
        self._logit_room = room = max(room, self._logit_room)
        self._logits = self._shared.memory.at_least(self._logits, 2 * room * len(views))
        views["logits"] = self._logits.address + 2 * room * np.arange(len(views))
        views["logit_room"] = room

    def upload_jobs(self, stream: Any) -> None:
        self._on_device.upload(stream)

    def _enqueue(self, views: int, boxes_only: bool) -> None:
        sizes, kernels = self._shared.network.batch_sizes, self._shared.kernels
        for first in range(0, views, sizes[-1]):
            batch = next((size for size in sizes if size >= views - first), sizes[-1])
            kernels.enqueue(self._on_device, 1 + first, batch, kernels.after_each_tile, boxes_only)
        kernels.launch(kernels.after_all_tiles, self._on_device.address, 1)

    def launch(self, boxes_only: bool) -> None:
        if self.failure:
            return
        key = len(self._placements), boxes_only
        enqueue = partial(self._enqueue, *key)
        if self._may_capture and key not in self._graphs:
            self._graphs[key] = capture(self._shared.network.stream, enqueue)
        if graph := self._graphs.get(key):
            graph.launch()
        else:
            enqueue()

    def run_again_if_short_of_room(self) -> None:
        """Once the frame is done, and before its outcome is asked for."""
        needed = int(self.reports.headers[:, LOGITS].max())
        if needed > self._logit_room and not self.failure:
            self._give_logits(2 * needed)
            self.upload_jobs(stream := self._shared.network.stream)
            self.launch(boxes_only=False)
            self.labels.download(stream)
            stream.synchronize()

    def _result(self, labels: np.ndarray | None, side_stream: Any) -> Result:
        members, reports = self._members[: self._header[0]].astype(int), self.reports
        # A view that reports nothing at all is left out.
        views = sorted({0, *np.flatnonzero(reports.headers.any(1)).tolist()})
        parts = {v: reports.result(v, self._placements[v], self.wants_extras) for v in views}
        masks = None
        if labels is not None:
            addresses = self.jobs["logits"][1:].tolist()
            stored = [
                StoredLogits(
                    self._placements[v], reports.strong_records(v), addresses[v], (members, v)
                )
                for v in views
            ]
            masks = self._masks(labels, stored, side_stream)
        truncated = bool(self._header[TRUNCATED] or reports.headers[:, TRUNCATED].any())
        return joined_result(parts, members, truncated, masks)

    def close(self) -> None:
        super().close()
        self._free_sized()
