"""What ingest refuses, so that one odd file can't take a worker's memory or disk."""

from pipeline.errors import BadInput

MAX_PIXELS = 40_000_000  # 8K is 35 million.
MAX_SIDE = 16_384  # H.264's own limit.
MAX_ASPECT = 8
MAX_FRAMES = 250_000
MAX_SECONDS = 4 * 3600  # An mp4 holds one frame's duration in 31 bits, which is 4.97 hours of our ticks.
MAX_BYTES = 256 << 30
MAX_IMAGE_BYTES = 256 << 20


def check_pixels(width: int, height: int, what: str = "the video is") -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise BadInput(f"{what} {width}x{height}; the limit is {MAX_PIXELS:,} pixels, and {MAX_SIDE:,} a side")


def check_bytes(size: int, limit: int = MAX_BYTES, what: str = "the file") -> None:
    if size > limit:
        raise BadInput(f"{what} has {size:,} bytes; the limit is {limit:,}")


def check_length(frames: int, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise BadInput(f"the clip lasts over {MAX_SECONDS // 3600} hours; set end or max_frames")
    if frames > MAX_FRAMES:
        raise BadInput(f"the clip has over {MAX_FRAMES:,} frames; set end, fps or max_frames")
