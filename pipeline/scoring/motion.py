"""The source's optical flow, and how far a video strays from it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]

# Flow runs on the CPU beside a GPU, so large frames are shrunk. Its patches don't fit in very small ones.
SHORT_SIDES = 64, 256


def working_size(frame: Picture) -> Picture:
    short = min(frame.shape[:2])
    scale = float(np.clip(short, *SHORT_SIDES) / short)
    if scale == 1:
        return frame
    return np.asarray(cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)


def _sample(picture: NDArray[np.generic], places: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(cv2.remap(picture.astype(np.float32), places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))


def _squared(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return vectors[..., 0] ** 2 + vectors[..., 1] ** 2


@dataclass(frozen=True)
class Motion:
    """Where each pixel of a frame was in the frame before, and whether it could be seen there."""

    origins: NDArray[np.float32]
    visible: Picture

    @classmethod
    def between(cls, before: Picture, after: Picture) -> "Motion":
        before, after = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (before, after))
        height, width = after.shape
        flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        flow.setFinestScale(0 if min(height, width) <= 128 else 1)
        flow.setVariationalRefinementIterations(0)
        backward, forward = flow.calc(after, before, None), flow.calc(before, after, None)
        origins = backward + np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in (width, height))))
        forward = _sample(forward, origins)
        # A pixel that was hidden does not come back to itself by the two flows.
        returns = _squared(backward + forward) < 0.01 * (_squared(backward) + _squared(forward)) + 0.5
        inside = cv2.inRange(origins, (-0.5, -0.5), (width - 0.5, height - 0.5))
        return cls(origins, inside * returns)

    def warp_error(self, before: Picture, after: Picture) -> tuple[float, int]:
        """The summed squared error of `before` moved onto `after`, on a 0 to 1 scale, and the values summed."""
        moved = _sample(before, self.origins)
        error = cv2.norm(moved, after.astype(np.float32), cv2.NORM_L2SQR, self.visible)
        return error / 255**2, 3 * cv2.countNonZero(self.visible)
