"""The drawn world: one moving object on a ground. It can draw the right answer to any edit."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

SIZE = 64
COLOURS = {
    "red": (220, 40, 40),
    "yellow": (245, 220, 40),
    "blue": (35, 60, 220),
    "purple": (165, 50, 200),
    "white": (245, 245, 245),
}
GROUNDS = {"grass": (70, 150, 70), "sand": (200, 160, 105), "water": (65, 165, 195), "stone": (115, 115, 120)}
# Each style is a gain and an offset on the whole picture.
STYLES = {
    "": ((1.0, 1.0, 1.0), (0, 0, 0)),
    "at night": ((0.42, 0.42, 0.5), (0, 4, 28)),
    "in fog": ((0.5, 0.5, 0.5), (118, 118, 120)),
}
# Signed distance to the outline, in units of the object's radius.
SHAPES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "circle": lambda x, y: np.hypot(x, y) - 0.95,
    "square": lambda x, y: np.maximum(abs(x), abs(y)) - 0.85,
    "triangle": lambda x, y: np.maximum(0.866 * abs(x) - 0.5 * (y - 0.25), y - 0.25) - 0.62,
    "cross": lambda x, y: np.maximum(np.minimum(abs(x), abs(y)) - 0.38, np.maximum(abs(x), abs(y)) - 1.08),
}


@dataclass(frozen=True)
class Scene:
    """What a caption says, plus a seed for all it leaves out: size, path, shades, stripes and pebbles.

    `dataclasses.replace(scene, colour="red")` is the ground truth of an edit.
    """

    colour: str
    shape: str
    ground: str
    style: str = ""
    seed: int = 0

    @property
    def caption(self) -> str:
        return f"a {self.colour} {self.shape} on {self.ground} {self.style}".strip()


KINDS = [Scene(*words) for words in itertools.product(COLOURS, SHAPES, GROUNDS, STYLES)]
# Training draws seeds from here upwards, so smaller seeds are scenes that no model has seen.
FIRST_TRAINING_SEED = 1_000_000


def random_scene(seed: int) -> Scene:
    """The scene of a seed. Half of all scenes have no style."""
    rng = np.random.default_rng([seed, 1])
    colour, shape, ground, style = (str(rng.choice(list(x))) for x in (COLOURS, SHAPES, GROUNDS, ["", *STYLES]))
    return Scene(colour, shape, ground, style, seed)


def draw(scene: Scene, frames: int, height: int = SIZE, width: int = SIZE) -> tuple[NDArray[np.uint8], Floats]:
    """RGB frames (frame, y, x, channel) and the object's coverage of each pixel (frame, y, x)."""
    rng = np.random.default_rng([scene.seed, 2])
    unit = min(height, width) / SIZE
    extent = np.array([width, height]) / unit
    time, y, x = (axis.astype(np.float32) for axis in np.ogrid[:frames, :height, :width])
    x, y = (x + 0.5) / unit, (y + 0.5) / unit

    picture = _ground(rng, GROUNDS[scene.ground], x + rng.uniform(-0.6, 0.6) * time, y, extent)

    radius = rng.uniform(11, 15)
    room = extent - 2.2 * radius
    start, heading = rng.uniform(0, 2 * room), rng.uniform(0, 2 * np.pi)
    centre_x, centre_y = (
        1.1 * radius + abs((start[axis] + 1.5 * speed * time) % (2 * room[axis]) - room[axis])
        for axis, speed in enumerate((np.cos(heading), np.sin(heading)))
    )
    distance = SHAPES[scene.shape]((x - centre_x) / radius, (y - centre_y) / radius) * radius
    cover = _coverage(distance * unit)
    picture += cover[..., None] * (np.array(COLOURS[scene.colour]) * rng.uniform(0.88, 1.0) - picture)

    gain, offset = STYLES[scene.style]
    return (picture * gain + offset).round().clip(0, 255).astype(np.uint8), cover.astype(np.float32)


def _coverage(distance: Floats) -> Floats:
    return np.clip(0.5 - distance / 1.5, 0, 1)


def _ground(
    rng: np.random.Generator, colour: tuple[int, int, int], x: Floats, y: Floats, extent: NDArray[np.float64]
) -> Floats:
    angle, period, phase = rng.uniform(0, np.pi), rng.uniform(16, 32), rng.uniform(0, 2 * np.pi)
    shade = 1 + 0.1 * np.sin((x * np.cos(angle) + y * np.sin(angle)) * 2 * np.pi / period + phase)
    tone = rng.choice([0.55, 1.4])
    for pebble_x, pebble_y in rng.uniform(0, extent, (4, 2)):
        across = (x - pebble_x + extent[0] / 2) % extent[0] - extent[0] / 2
        shade += _coverage(np.hypot(across, y - pebble_y) - 3.2) * (tone - shade)
    return np.asarray(shade[..., None] * (colour + rng.uniform(-14, 14, 3)), dtype=np.float32)
