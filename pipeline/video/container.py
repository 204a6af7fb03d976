"""Opens a user's file with FFmpeg, which may read that file and nothing else."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import av
from av.container import InputContainer

from pipeline.errors import BadInput, StorageError
from pipeline.video import limits

# Playlists (hls, dash, concat and more) are left out because they name other files and hosts.
DEMUXERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,gif,apng"
_OPTIONS = {"format_whitelist": DEMUXERS, "protocol_whitelist": "none", "max_pixels": str(limits.MAX_PIXELS)}


def _read_at(file: io.BufferedReader, position: int, count: int) -> bytes:
    try:
        file.seek(position)
        return file.read(count)
    except OSError as error:
        raise StorageError(f"can't read the video: {error}") from None


class _Cursor:
    """One demuxer's place in a shared file. It has no name, so only the content decides the format."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.file, self.size, self.position = file, file.seek(0, io.SEEK_END), 0
        self.failure: BaseException | None = None

    def read(self, count: int) -> bytes:
        if self.failure or not 0 <= self.position < self.size:
            return b""
        try:
            data = _read_at(self.file, self.position, count)
        except BaseException as error:
            # Demuxers turn a failed read into bad data or an early end, so `open_container` raises it instead.
            self.failure = error
            return b""
        self.position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def tell(self) -> int:
        return self.position


@contextmanager
def open_container(file: io.BufferedReader) -> Iterator[InputContainer]:
    """A failed read outranks whatever else happens in the block, success included."""
    cursor = _Cursor(file)
    if not cursor.size:
        raise BadInput("the file is empty")
    limits.check_bytes(cursor.size)
    try:
        try:
            container = av.open(cursor, "r", options=_OPTIONS, metadata_errors="ignore")
        except av.FFmpegError:
            cursor.seek(4)
            if cursor.read(4) == b"ftyp":
                raise BadInput("the file is truncated or damaged: its index can't be read") from None
            raise BadInput("the file is not a video in a supported container, or its header is damaged") from None
        with container:
            yield container
    finally:
        if cursor.failure:
            raise cursor.failure from None


def is_cut_short(container: InputContainer, file: io.BufferedReader) -> bool:
    """Whether the file has fewer bytes than its own structure calls for. Demuxers just stop early."""
    size = file.seek(0, io.SEEK_END)
    head = _read_at(file, 0, 256)
    match container.format.name.partition(",")[0]:
        case "mov":
            lasts = [stream.index_entries[-1] for stream in container.streams if len(stream.index_entries)]
            return any(entry.pos + entry.size > size for entry in lasts) or _fragments_end(file) > size
        case "matroska":
            return _segment_end(head) > size
        case "avi":
            # A writer that could not seek back leaves all ones.
            return size < int.from_bytes(head[4:8], "little") + 8 < 0xFFFFFFFF
        case "flv":
            # Each tag is followed by its own length.
            length = int.from_bytes(_read_at(file, size - 4, 4))
            return length > size - 4 or int.from_bytes(_read_at(file, size - 3 - length, 3)) != length - 11
        case "asf":
            properties = head.partition(b"\xa1\xdc\xab\x8c")[2]
            return int.from_bytes(properties[36:44], "little") > size
        case "mpegts":
            return all(size % packet for packet in (188, 192, 204))
        case "gif":
            return not _read_at(file, max(size - 256, 0), 256).rstrip(b"\0\r\n ").endswith(b"\0;")
        case "apng":
            return b"IEND" not in _read_at(file, max(size - 256, 0), 256)
    return False


def _fragments_end(file: io.BufferedReader) -> int:
    """Where an mp4's segment index (`sidx`), as in DASH, says that its fragments end; 0 if it has none."""
    position = 0
    while (head := _read_at(file, position, 40))[4:8] != b"sidx":
        if (length := int.from_bytes(head[:4])) < 8 or head[4:8] in (b"moof", b"mdat"):
            return 0
        position += length
    offset, table = (head[24:28], 32) if head[8:9] == b"\0" else (head[28:36], 40)
    entries = _read_at(file, position + table, 12 * int.from_bytes(head[table - 2 : table]))
    sizes = (int.from_bytes(entries[at : at + 4]) & 0x7FFFFFFF for at in range(0, len(entries), 12))
    return position + int.from_bytes(head[:4]) + int.from_bytes(offset) + sum(sizes)


def _segment_end(head: bytes) -> int:
    """Where a Matroska file says that it ends; 0 for a live recording, which doesn't say."""
    before, _, rest = head.partition(b"\x18\x53\x80\x67")
    width = 9 - rest[0].bit_length() if rest else 0
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(rest[:width]) & unknown
    return 0 if length == unknown else len(before) + 4 + width + length
