"""What all stages share: every row comes out exactly once, and errors are rows."""

import logging
import time
import traceback
from pathlib import Path
from typing import ClassVar

from pipeline import storage
from pipeline.errors import BadInput, InfusionError, StorageFull
from pipeline.stages.store import Record, Store
from pipeline.stages.supervision import Supervision
from pipeline.stages.unit import Context, Failure, Row, Unit

logger = logging.getLogger(__name__)


def describe(error: BaseException) -> str:
    text = str(error) if isinstance(error, InfusionError) else f"{type(error).__name__}: {error}"
    return storage.redact(" ".join(text.split()))[:500]


class Stage:
    name: ClassVar[str]

    def __init__(self, context: Context, supervision: Supervision) -> None:
        self.context, self.settings, self.supervision = context, context.settings, supervision
        self.store = Store(context.out)

    def work(self, unit: Unit, rows: dict[str, Row], scratch: Path) -> dict[str, Record]:
        """Store the files for each key, and return its record."""
        raise NotImplementedError

    def on_error(self, error: Exception) -> None:
        """A chance to end a process that can't recover."""

    def __call__(self, unit: Unit) -> Unit:
        if unit.waiting_for(self.name):
            try:
                # An attempt that was lost on its way back, or a copy of the video, may have done the work already.
                unit.catch_up(self.store, self.context)
                self._attempt_all(unit, unit.waiting_for(self.name))
                unit.catch_up(self.store, self.context)
            except Exception as error:
                self._fail([row for row in unit.rows if not (row.failure or row.finished)], error)
        return unit

    def _attempt_all(self, unit: Unit, waiting: dict[str, list[Row]]) -> None:
        deaths = {key: self.supervision.deaths(unit.attempt_name(key)) for key in waiting}
        # After a failure in company each goes alone, so that only the one at fault fails.
        if len(waiting) > 1 and not any(deaths.values()):
            try:
                self._attempt(unit, waiting)
                return
            except StorageFull:
                raise
            except Exception:
                logger.info("%s failed for several edits at once; trying each alone", self.name)
        for key, rows in waiting.items():
            try:
                if deaths[key] >= 2:
                    raise InfusionError("its worker died twice: it crashed, ran out of memory or hung")
                if rows[0].stage == self.name:
                    self._attempt(unit, {key: rows})
            except BadInput as error:
                self._record(key, rows, {"error": describe(error)})
            except StorageFull:
                raise
            except Exception as error:
                self._fail(rows, error)

    def _attempt(self, unit: Unit, waiting: dict[str, list[Row]]) -> None:
        began = time.perf_counter()
        with self.supervision.attempt([unit.attempt_name(key) for key in waiting]), storage.scratch() as scratch:
            try:
                records = self.work(unit, {key: rows[0] for key, rows in waiting.items()}, scratch)
            except Exception as error:
                self.on_error(error)
                raise
        seconds = (time.perf_counter() - began) / len(records)
        for key, record in records.items():
            self._record(key, waiting[key], record | {"seconds": round(seconds, 3)})

    def _record(self, key: str, rows: list[Row], record: Record) -> None:
        self.store.write_record(self.name, key, record)
        for row in rows:
            row.records[self.name] = record

    def _fail(self, rows: list[Row], error: Exception) -> None:
        """A passing failure is not stored, so the next run tries again."""
        full = isinstance(error, StorageFull)
        if not isinstance(error, InfusionError | OSError):
            logger.error("%s", storage.redact("".join(traceback.format_exception(error))))
        for row in rows:
            row.failure = Failure(self.name, describe(error), lasting=False, ends_run=full)
