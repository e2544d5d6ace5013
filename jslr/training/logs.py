"""metrics.jsonl and its copy for TensorBoard."""

import json
import os
import shutil
import time

from jslr import storage
from jslr.errors import UserError
from jslr.training.run import Run

Line = dict[str, float]


def read_metrics(run: Run) -> list[Line]:
    content = run.metrics_file.read_bytes() if run.metrics_file.exists() else b""
    lines = []
    for number, text in enumerate(content.split(b"\n")[:-1], 1):  # a kill can cut the last line
        try:
            line = json.loads(text)
            if all(type(value) in (int, float) for value in (line["step"], *line.values())):
                lines.append(line)
                continue
        except (ValueError, TypeError, KeyError):
            pass
        raise UserError(f"{run.metrics_file}, line {number} is damaged. Delete that line.")
    return lines


class MetricsLog:
    """Opening drops the steps after `resumed_step`, which are about to be run again."""

    def __init__(self, run: Run, resumed_step: int) -> None:
        kept = [line for line in read_metrics(run) if line["step"] <= resumed_step]
        storage.write_text(run.metrics_file, "".join(json.dumps(line) + "\n" for line in kept))
        shutil.rmtree(run.path / "tensorboard", ignore_errors=True)
        (run.path / "tensorboard").mkdir(exist_ok=True)
        self._path = run.metrics_file
        self._events = run.path / "tensorboard" / f"events.out.tfevents.{int(time.time())}.jslr"
        self._plot(kept, file_version="brain.Event:2")

    def write(self, line: Line) -> None:
        with storage.naming(self._path), self._path.open("a") as file:
            file.write(json.dumps(line) + "\n")
            file.flush()
            os.fsync(file.fileno())
        self._plot([line])

    def _plot(self, lines: list[Line], file_version: str = "") -> None:
        """TensorBoard's own writer has a thread, which prints a traceback when a disk is full."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        events = [Event(wall_time=time.time(), file_version=file_version)] if file_version else []
        for line in lines:
            events.append(event := Event(wall_time=time.time(), step=int(line["step"])))
            for name in sorted(line.keys() - {"step"}):
                event.summary.value.add(tag=name, simple_value=line[name])
        with storage.naming(self._events), self._events.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())
