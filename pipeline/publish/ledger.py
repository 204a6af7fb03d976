"""The list of files that exports have written to a destination. No other file there is replaced or removed."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from pipeline import storage
from pipeline.errors import UsageError

NAME = ".infusion-export.json"
_INSIDE = re.compile(r"(?:[\w-]+/)*[\w-]+\.\w+")


class Ledger:
    def __init__(self, destination: str) -> None:
        self.destination, self.address = destination, f"{destination}/{NAME}"
        try:
            self.paths = set(json.loads(storage.read(self.address))["files"])
            if not all(map(_INSIDE.fullmatch, self.paths)):
                raise ValueError("a path leaves the destination")
        except FileNotFoundError:
            self.paths = set()
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{storage.redact(self.address)} is damaged; export to an empty folder") from None

    def claim(self, paths: set[str]) -> set[str]:
        """Records paths before they are written, so that an interrupted export knows them. Returns those that exist."""
        listing = cache(lambda folder: storage.list_folder(f"{self.destination}/{folder}".rstrip("/")))
        present = {path for path in paths if path.rpartition("/")[2] in listing(path.rpartition("/")[0])}
        for path in sorted(present - self.paths):
            where = storage.redact(self.destination)
            raise UsageError(f"{where} holds a {path} that no export wrote; move it, or export to another folder")
        self._save(self.paths | paths)
        return present

    def keep_only(self, paths: set[str]) -> None:
        for path in self.paths - paths:
            storage.remove(address := f"{self.destination}/{path}")
            if storage.is_local(address):
                # This takes only empty folders, and the ledger stops it at the destination.
                with suppress(OSError):
                    os.removedirs(os.path.dirname(address))
        self._save(paths)

    def _save(self, paths: Iterable[str]) -> None:
        self.paths = set(paths)
        storage.write(self.address, json.dumps({"files": sorted(self.paths)}, indent=0).encode())
