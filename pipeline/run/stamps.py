"""What tells, without reading a video, that it is the one seen before: its size and its etag or time."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pipeline import storage
from pipeline.errors import InfusionError
from pipeline.stages.store import key_of

THREADS = 32
# A listing gives a thousand entries a request, but the folder may hold far more than the manifest names.
WORTH_LISTING = 1000
_VERSIONS = ("ETag", "etag", "Last-Modified", "last_modified", "mtime")


def stamp(address: str) -> str:
    if storage.is_local(address):
        # stat follows links, where fsspec would give a link's own time.
        if os.path.isdir(address):
            return key_of(sorted((entry.name, stamp(entry.path)) for entry in os.scandir(address) if entry.is_file()))
        found = os.stat(address)
        return f"{found.st_size} {found.st_mtime_ns}"
    return _remote_stamp(address, storage.info(address))


def _remote_stamp(address: str, entry: Mapping[str, Any]) -> str:
    if entry["type"] == "directory":
        files = {name: file for name, file in storage.list_folder(address).items() if file["type"] == "file"}
        return key_of({name: _remote_stamp(name, file) for name, file in files.items()})
    return f"{entry['size']} {next((entry[name] for name in _VERSIONS if entry.get(name)), '')}"


def size_in(stamp: str) -> int:
    """Bytes, or 0 where they are not known."""
    size, known, _ = stamp.partition(" ")
    return int(size) if known and size.isdigit() else 0


def stamps(addresses: Collection[str]) -> dict[str, str | Exception]:
    """Each address's stamp, or why it can't be had."""
    found: dict[str, str | Exception] = {}
    remote = {address for address in addresses if not storage.is_local(address)}
    for folder, count in Counter(a.rpartition("/")[0] for a in remote if not storage.is_web(a)).items():
        if count >= WORTH_LISTING:
            with suppress(InfusionError):
                for name, entry in storage.list_folder(folder).items():
                    if entry["type"] == "file" and (address := f"{folder}/{name}") in remote:
                        found[address] = _remote_stamp(address, entry)

    def attempt(address: str) -> str | Exception:
        try:
            return stamp(address)
        except (OSError, ValueError, InfusionError) as error:
            return error.with_traceback(None)

    with ThreadPoolExecutor(THREADS) as pool:
        rest = list(remote - found.keys())
        found.update(zip(rest, pool.map(attempt, rest), strict=True))
    return found | {address: attempt(address) for address in addresses if address not in found}
