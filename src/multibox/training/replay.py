"""Training steps as CUDA graphs. A small network's step is a thousand kernels, each quicker to run than to launch."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from multibox.training.targets import Batch

MOST_GRAPHS = 64  # each keeps a batch on the GPU
STEPS_BEFORE_CAPTURE = 2  # libraries and optimisers cannot set themselves up inside a capture

Shapes = tuple[torch.Size, ...]


class _Graph(NamedTuple):
    recording: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    losses: Tensor


class Replayer:
    """Calls `learn` on batches that are on the GPU, and replays its kernels for shapes that it has seen before.

    So `learn` must not read a value back, and all that changes from step to step must be in tensors.
    """

    def __init__(self, learn: Callable[[Batch], Tensor]) -> None:
        self._learn = learn
        self._graphs: dict[Shapes, _Graph] = {}
        self._sightings = Counter[Shapes]()
        self._stream = torch.cuda.Stream()  # the default one cannot be captured
        self._pool = torch.cuda.graph_pool_handle()  # graphs take turns, so they can share their memory

    def __call__(self, batch: Batch) -> Tensor:
        shapes = tuple(tensor.shape for tensor in batch.tensors())
        self._sightings[shapes] += 1
        if self._sightings[shapes] == STEPS_BEFORE_CAPTURE + 1 and len(self._graphs) < MOST_GRAPHS:
            self._graphs[shapes] = self._capture(batch)
        if (graph := self._graphs.get(shapes)) is None:
            return self._run(batch)
        for kept, tensor in zip(graph.inputs, batch.tensors(), strict=True):
            kept.copy_(tensor)
        graph.recording.replay()
        return graph.losses.clone()

    def _run(self, batch: Batch) -> Tensor:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            losses = self._learn(batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return losses

    def _capture(self, batch: Batch) -> _Graph:
        own, recording = batch.map(Tensor.clone), torch.cuda.CUDAGraph()
        with torch.cuda.graph(recording, self._pool, self._stream, capture_error_mode="thread_local"):
            losses = self._learn(own)
        return _Graph(recording, own.tensors(), losses)
