"""Few-shot recognition of isolated signs."""

from pathlib import Path
from typing import TYPE_CHECKING

from jslr.errors import UserError

if TYPE_CHECKING:
    from jslr.ingest.extractors import ExtractorChoice
    from jslr.recognizer import Recognizer

__all__ = ["UserError", "load"]


def load(run: str | Path, extractor: "ExtractorChoice | None" = None) -> "Recognizer":
    """A run's best checkpoint, else its latest. `extractor` makes poses from videos."""
    # Imported here, so that `import jslr` and `jslr --help` do not start JAX.
    from jslr import runtime
    from jslr.evaluation.model import Model
    from jslr.recognizer import Recognizer

    runtime.enable_compilation_cache()
    return Recognizer(Model.load(run), extractor)
