"""FFmpeg's video filters, from `name=arguments` strings."""

from collections.abc import Iterator

import av
from av.filter.context import FilterContext
from av.filter.graph import Graph

# Without these flags swscale's results are a level or two off, and depend on the processor.
SCALE = "scale=flags=bicubic+accurate_rnd+full_chroma_int+bitexact:threads=1"

# Not one of FFmpeg's: `Filters` spells it with three that are.
OVER_GREY = "over_grey"


def layout(frame: av.VideoFrame) -> tuple[object, ...]:
    """What a filter graph is built for. Any of it can change in the middle of a file."""
    colour = frame.colorspace, frame.color_range, frame.color_trc, frame.color_primaries
    return frame.width, frame.height, frame.format.name, *colour


class Filters:
    """A chain of filters for frames with the layout of `like`."""

    def __init__(self, like: av.VideoFrame, steps: list[str]) -> None:
        self._graph, self._pushed = Graph(), 0
        self._graph.threads = 1
        last = self._add(
            f"buffer=video_size={like.width}x{like.height}:pix_fmt={like.format.name}:time_base=1/25"
            f":colorspace={like.colorspace}:range={like.color_range}"
        )
        for step in [*steps, "buffersink"]:
            last = self._over_grey(last) if step == OVER_GREY else self._add(step, last)
        self._graph.configure()

    def _add(self, step: str, after: FilterContext | None = None) -> FilterContext:
        name, _, arguments = step.partition("=")
        node = self._graph.add(name, arguments or None)
        if after is not None:
            after.link_to(node)
        return node

    def _over_grey(self, picture: FilterContext) -> FilterContext:
        both = self._add("split", picture)
        overlay = self._add("overlay=format=rgb", self._add("lutrgb=r=128:g=128:b=128:a=255", both))
        both.link_to(overlay, 1, 1)
        return overlay

    def run(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """The frames that are ready once this one is in. `None` ends the input."""
        if frame is not None:
            # Real times travel beside the frames; the filters need only their order.
            frame.pts, self._pushed = self._pushed, self._pushed + 1
        self._graph.vpush(frame)
        while True:
            try:
                yield self._graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                return
