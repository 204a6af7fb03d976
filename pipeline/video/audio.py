"""A video's sound, from the clip's first frame to its last, as AAC."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Disposition
from numpy.typing import NDArray

from pipeline.errors import BadInput

Samples = NDArray[np.float32]

# Times that stray less than this from the count of samples are rounding, not a gap.
_DRIFT_SECONDS = 0.02


class Soundtrack:
    """Follows the video as it is written. `origin` is the time in `source` of the clip's first frame."""

    def __init__(self, source: InputContainer, output: OutputContainer, origin: Fraction) -> None:
        streams = [stream for stream in source.streams.audio if stream.codec_context is not None]
        if not streams:
            raise BadInput("the audio's codec is not supported; remove or convert the audio")
        stream = max(
            streams, key=lambda stream: (bool(stream.channels), bool(stream.disposition & Disposition.default))
        )
        self._rate = 44_100 if stream.rate == 44_100 else 48_000
        self._channels, self._layout = (1, "mono") if stream.channels == 1 else (2, "stereo")
        # The default coder takes longer than the video does, and is no better at this bit rate.
        options = {"b": str(96_000 * self._channels), "aac_coder": "fast", "flags": "+bitexact"}
        self._output, self._stream = output, output.add_stream("aac", self._rate, options, layout=self._layout)
        self._blocks = self._in_step(self._resample(_decode(source, stream, origin)), origin)
        self._pending, self._written = self._silence(0), 0

    def write_until(self, time: Fraction) -> None:
        while (missing := round(time * self._rate) - self._written) > 0:
            if not self._pending.size:
                self._pending = next(self._blocks)
                continue
            samples, self._pending = self._pending[:, :missing], self._pending[:, missing:]
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", self._layout)
            frame.sample_rate, frame.time_base, frame.pts = self._rate, Fraction(1, self._rate), self._written
            self._written += frame.samples
            self._output.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self._output.mux(self._stream.encode(None))

    def _silence(self, count: int) -> Samples:
        return np.zeros((self._channels, count), np.float32)

    def _resample(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        # Broadcasts switch between stereo and surround.
        for _, run in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("fltp", self._layout, self._rate)
            for frame in chain(run, [None]):
                yield from resampler.resample(frame)

    def _in_step(self, frames: Iterator[av.AudioFrame], origin: Fraction) -> Iterator[Samples]:
        """Endless samples from `origin` on: gaps become silence, and overlaps are dropped."""
        position = 0
        for frame in frames:
            gap = 0 if frame.time is None else round((frame.time - origin) * self._rate) - position
            if position and abs(gap) < _DRIFT_SECONDS * self._rate:
                gap = 0
            for done in range(0, gap, self._rate):
                yield self._silence(min(gap - done, self._rate))
            # The encoder rejects NaN, which float formats can hold.
            samples = np.nan_to_num(frame.to_ndarray()[:, max(-gap, 0) :], posinf=1, neginf=-1)
            position += max(gap, 0) + samples.shape[1]
            yield samples.astype(np.float32, copy=False)
        while True:
            yield self._silence(self._rate)


def _decode(source: InputContainer, stream: av.AudioStream, origin: Fraction) -> Iterator[av.AudioFrame]:
    # A decoder needs the packets before the first one that we keep.
    if (early := int((origin - 1) * av.time_base)) > (source.start_time or 0):
        with suppress(av.FFmpegError):
            source.seek(early)
    for other in source.streams:
        if other is not stream:
            other.discard = Discard.all
    for packet in source.demux(stream):
        # As in a player, a bad packet is a moment of silence.
        with suppress(av.FFmpegError):
            yield from packet.decode()
