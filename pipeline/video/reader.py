"""Reads the clips that we wrote. On other files decord can return the wrong frames without a word."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Importing decord before torch is known to crash CUDA's start-up.
import torch  # noqa: F401  # isort: skip
import decord  # isort: skip


class Clip:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader = decord.VideoReader(str(path), num_threads=1)
        self.height, self.width = map(int, self._batch(0, 1).shape[1:3])

    def __len__(self) -> int:
        return len(self._reader)

    def read(self, start: int, stop: int) -> NDArray[np.uint8]:
        """RGB (frames, height, width, 3). The bounds are those of a slice."""
        start, stop, _ = slice(start, stop).indices(len(self))
        if start >= stop:
            return np.empty((0, self.height, self.width, 3), np.uint8)
        return self._batch(start, stop)

    def _batch(self, start: int, stop: int) -> NDArray[np.uint8]:
        frames = self._reader.get_batch(range(start, stop)).asnumpy()
        # Otherwise decord goes on decoding ahead, without bound.
        self._reader.seek(0)
        return frames
