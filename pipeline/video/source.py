"""The frames of a video file, in order and at their own times."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain

import av
from av.container import InputContainer
from av.stream import Disposition

from pipeline.errors import BadInput
from pipeline.video import limits
from pipeline.video.container import is_cut_short, open_container
from pipeline.video.timeline import Shown

# Each thread holds frames, so a large machine must not get one for every core.
_THREADS = 4
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# These state their duration in the header, and their demuxers pass over damage in silence.
_STATE_DURATION = ("matroska,webm", "avi", "flv", "asf")
# Each of their frames is drawn over the one before.
_CANNOT_SEEK = ("gif", "apng")


class VideoFile:
    """`first` is the first frame, and times count from it. `duration` and `count` are the header's word, or 0."""

    def __init__(self, file: io.BufferedReader, stack: ExitStack, on_frame: Callable[[], None]) -> None:
        self._file, self._stack, self._on_frame = file, stack, on_frame
        self._open()
        container, stream = self._container, self._stream
        if is_cut_short(container, file):
            raise BadInput("the file is truncated: its last part is missing")
        limits.check_pixels(stream.width, stream.height)
        self.rate = Fraction(stream.guessed_rate or stream.average_rate or 25)
        self.pixel_aspect = Fraction(stream.sample_aspect_ratio or 1)
        self.has_audio = bool(container.streams.audio)
        self._rest = self._decode()
        first = next(self._rest, None)
        if first is None:
            raise BadInput(f"no frame of the {stream.codec_context.name} video can be decoded")
        self.first, self.origin = first, self._time(first) or Fraction(0)
        self.duration = self._stated_duration()
        self.count = round(self.duration * (stream.average_rate or self.rate))

    def reopen(self) -> InputContainer:
        """Another reader of the same file, at its beginning."""
        return self._stack.enter_context(open_container(self._file))

    def _open(self) -> None:
        self._container = self.reopen()
        self._stream = _main_stream(self._container)
        self._unit = Fraction(self._stream.time_base or 1)
        self._decoder = self._stream.codec_context
        # FFmpeg's own VP8 and VP9 decoders leave out the alpha plane.
        tags = {name.lower(): value for name, value in self._stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and self._decoder.name in _ALPHA_DECODERS:
            self._decoder = av.VideoCodecContext.create(_ALPHA_DECODERS[self._decoder.name], "r")
        self._decoder.thread_type, self._decoder.thread_count = "AUTO", _THREADS
        self._decoder.options = {"max_pixels": str(limits.MAX_PIXELS)}

    def _stated_duration(self) -> Fraction:
        if self._stream.duration:
            return self._stream.duration * self._unit
        # Matroska and FLV state when the file ends, not how long it lasts.
        return max(Fraction(self._container.duration or 0, av.time_base) - self.origin, Fraction(0))

    def _time(self, frame: av.VideoFrame) -> Fraction | None:
        # AVI stores only the order of decoding; the presentation times that FFmpeg makes up for it can be shuffled.
        stamp = frame.dts if self._container.format.name == "avi" else frame.pts
        return None if stamp is None else stamp * self._unit

    def _decode(self) -> Iterator[av.VideoFrame]:
        reached, started = 0.0, False
        for packet in self._container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                reached = max(reached, (stamp + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream is not self._stream or not packet.size:
                continue
            try:
                frames = self._decoder.decode(packet)
            except av.InvalidDataError:
                # A broadcast, like a seek, can start among frames that refer to what came before.
                if started:
                    raise BadInput(f"the video is damaged or truncated near {reached:.1f} s") from None
                continue
            started = started or packet.is_keyframe
            for frame in frames:
                self._on_frame()
                yield frame
        stated = (self._container.duration or 0) / av.time_base
        if self._container.format.name in _STATE_DURATION and 0 < reached < stated - 0.5:
            raise BadInput(f"the file is truncated or damaged: it ends at {reached:.1f} s of {stated:.1f} s")
        for frame in self._decoder.decode(None):
            self._on_frame()
            yield frame

    def _seek(self, start: Fraction) -> Iterator[av.VideoFrame]:
        """Frames from `start` or before. In MPEG-TS and open GOPs, a seek can land too late."""
        if start < 1 or self._container.format.name in _CANNOT_SEEK:
            return chain([self.first], self._rest)
        back = Fraction(0)
        while back < start:
            try:
                self._container.seek(int((self.origin + start - back) / self._unit), stream=self._stream)
            except av.FFmpegError:
                break
            self._decoder.flush_buffers()
            frames = self._decode()
            first = next(frames, None)
            if first is not None and (time := self._time(first)) is not None and time <= self.origin + start:
                return chain([first], frames)
            back = back * 4 or Fraction(1, 2)
        self._open()
        return self._decode()

    def frames(self, start: Fraction) -> Iterator[Shown[av.VideoFrame]]:
        """Each frame lasts until the next. The first is on screen at `start`, or earlier."""
        held: Shown[av.VideoFrame] | None = None
        for frame in self._seek(start):
            stamp = self._time(frame)
            time = stamp - self.origin if stamp is not None else held.end if held else Fraction(0)
            if held:
                self._check_step(held.start, time)
                time = max(time, held.start + Fraction(1, 1000) / self.rate)
                yield held._replace(end=time)
            if frame.is_corrupt and time >= start:
                raise BadInput(f"the video is damaged or truncated near {float(time):.1f} s")
            held = Shown(frame, time, time + (frame.duration * self._unit or 1 / self.rate))
        if held:
            yield held

    def _check_step(self, before: Fraction, after: Fraction) -> None:
        broadcast = self._container.format.name in ("mpegts", "mpeg")
        if after < before - Fraction(1, 2) or (broadcast and after > before + 10):
            raise BadInput(
                f"the video's clock jumps from {float(before):.1f} s to {float(after):.1f} s, as in joined recordings;"
                " remux it with ffmpeg"
            )


def _main_stream(container: InputContainer) -> av.VideoStream:
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    videos = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not videos:
        raise BadInput("the file has only audio" if container.streams.audio else "the file has no video")
    videos = [stream for stream in videos if stream.codec_context is not None]
    if not videos:
        raise BadInput("the video's codec is not supported")
    return max(videos, key=lambda stream: (bool(stream.disposition & Disposition.default), stream.width))
