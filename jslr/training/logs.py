"""metrics.jsonl and its copy for TensorBoard."""

import json
import os
import shutil

from jslr import storage
from jslr.training.run import Run

Line = dict[str, float]


def read_metrics(run: Run) -> list[Line]:
    text = run.metrics_file.read_text() if run.metrics_file.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]  # a kill can cut the last line


class MetricsLog:
    """Opening drops the steps after `resumed_step`, which are about to be run again."""

    def __init__(self, run: Run, resumed_step: int) -> None:
        from tensorboard.summary import Writer

        kept = [line for line in read_metrics(run) if line["step"] <= resumed_step]
        storage.write_text(run.metrics_file, "".join(json.dumps(line) + "\n" for line in kept))
        shutil.rmtree(run.path / "tensorboard", ignore_errors=True)
        self._path, self._board = run.metrics_file, Writer(str(run.path / "tensorboard"))
        for line in kept:
            self._plot(line)

    def write(self, line: Line) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(line) + "\n")
            file.flush()
            os.fsync(file.fileno())
        self._plot(line)

    def close(self) -> None:
        self._board.close()

    def _plot(self, line: Line) -> None:
        for name, value in line.items():
            if name != "step":
                self._board.add_scalar(name, float(value), int(line["step"]))
