"""jobs.edit with stages that misbehave on rows whose prompt asks for it, as "crash at edit" or "hang at ingest"."""

import os
import signal
import sys
import time

from pipeline.cli import main
from pipeline.run import workers


def sabotage(stage):
    work = stage.work

    def faulty(unit, rows, scratch):
        prompts = {row.edit_prompt for row in rows.values()}
        if f"crash at {stage.name}" in prompts:
            os.kill(os.getpid(), signal.SIGKILL)
        if f"hang at {stage.name}" in prompts:
            time.sleep(1e6)
        if f"raise at {stage.name}" in prompts:
            raise RuntimeError("as asked")
        if f"dawdle at {stage.name}" in prompts:
            # Healthy, but for longer than a stall may last.
            for _ in range(int(2 * stage.settings.stall_seconds) + 6):
                time.sleep(0.5)
                stage.supervision.progress()
        return work(unit, rows, scratch)

    stage.work = faulty


class FaultyEditor(workers.InvertAndEdit):
    def __init__(self, context):
        super().__init__(context)
        sabotage(self.stage)


def faulty_ingest(row, context):
    worker = workers.Ingest(context)
    sabotage(worker.stage)
    return worker(row)


if __name__ == "__main__":
    workers.InvertAndEdit, workers.ingest = FaultyEditor, faulty_ingest
    sys.exit(main(["run", *sys.argv[1:]]))
