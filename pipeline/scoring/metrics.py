"""Each metric as a small function. Embeddings are unit vectors, one row a frame, and so are the results' rows."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float64]
Picture = NDArray[np.uint8]

# Embeddings nearer than this differ by rounding alone, so no direction leads from one to the other.
SAME = 1e-5
# Identical pixels have an infinite PSNR, which neither JSON nor an average can hold.
MAX_PSNR = 100.0


@dataclass
class Mean:
    """A running mean, which is undefined until something is added."""

    total: float = 0.0
    count: int = 0

    def add(self, total: float, count: int) -> None:
        self.total += total
        self.count += count

    def extend(self, values: NDArray[np.float64 | np.bool_]) -> None:
        self.add(float(values.sum()), len(values))

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


def cosine(first: Vectors, second: Vectors) -> Vectors:
    return np.clip((first * second).sum(-1), -1, 1)


def differ(source_text: Vectors, edit_text: Vectors) -> bool:
    return bool(np.linalg.norm(edit_text - source_text) > SAME)


def temporal_consistency(frames: Vectors) -> Vectors:
    """The cosine of consecutive frames, as in the paper. LOVEU-TGVE averages all pairs, so its figures differ."""
    return cosine(frames[:-1], frames[1:])


def edit_accuracy(frames: Vectors, source_text: Vectors, edit_text: Vectors) -> NDArray[np.bool_]:
    """Whether each frame is nearer the edit prompt than the source prompt."""
    return cosine(frames, edit_text) > cosine(frames, source_text)


def directional_similarity(source: Vectors, edit: Vectors, source_text: Vectors, edit_text: Vectors) -> Vectors:
    """The cosine of each frame's change and the prompt's change. A frame that did not change scores 0."""
    moved, asked = edit - source, edit_text - source_text
    distance = np.linalg.norm(moved, axis=-1)
    return np.where(distance > SAME, moved @ asked / (np.maximum(distance, SAME) * np.linalg.norm(asked)), 0)


def error_outside_mask(source: Picture, edit: Picture, mask: Picture) -> tuple[float, int]:
    """One frame's summed squared error where the mask is dark, on a 0 to 1 scale, and the values summed."""
    outside = (mask[..., 1] < 128).astype(np.uint8)
    return cv2.norm(source, edit, cv2.NORM_L2SQR, outside) / 255**2, 3 * cv2.countNonZero(outside)


def psnr(mean_squared_error: float) -> float:
    return min(MAX_PSNR, -10 * math.log10(mean_squared_error)) if mean_squared_error else MAX_PSNR
