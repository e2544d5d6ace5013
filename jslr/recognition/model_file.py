"""The `.jslr` file: a whole model as safetensors, with a checksum. See docs/formats.md."""

import dataclasses
import functools
import hashlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jslr import formats, own_classes, storage
from jslr.config import flatten, from_json
from jslr.data.batch import GAP, ClipBatch
from jslr.data.dataset import Origin
from jslr.data.records import digest
from jslr.errors import explained, require
from jslr.recognition import graphs
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.model import Description, Encoding, Model
from jslr.target import Target

SUFFIX = ".jslr"
MAX_BYTES = 4 * 10**9
Tensors = dict[str, np.ndarray]


class FileModel(Model):
    def __init__(self, path: Path) -> None:
        require(path.stat().st_size <= MAX_BYTES, f"{path} is over {MAX_BYTES // 10**9} GB.")
        with explained(f"{path} is no model file, or is damaged"):
            self._tensors = tensors = _verified(path)
            stored = formats.migrated("model", json.loads(tensors["description"].tobytes()), path)
            description = Description(
                from_json(stored["config"]),
                stored["labels"],
                tuple(stored["parts"]),
                Origin(**stored["origin"]),
                stored["fingerprints"],
                stored["revision"],
            )
            own = own_classes.is_own(description.config.model.name)  # which is never imported
            graph = tensors["encoder"].tobytes() if own else b""
            require(graph or not own, f"{path} is damaged: its encoder is missing.")
            encoding, tree = Encoding(description, Target.present(), graph), _weights(tensors)
            super().__init__(path, encoding, tree, stored["weights_id"], stored["step"])

    def trained_signs(self) -> Dictionary:
        return self._dictionaries["trained"]

    def trained_on(self) -> np.ndarray:
        with explained(f"{self.path} is damaged"):
            return self._tensors["trained_on"]

    def default_dictionary(self) -> Dictionary:
        return self._dictionaries.get("dictionary") or self.trained_signs()

    def embed(self, source: Any) -> np.ndarray:
        with explained(f"The weights in {self.path} do not fit its description"):
            self.encoding.embedder.program(self.variables, source)
        return super().embed(source)

    @functools.cached_property
    def _dictionaries(self) -> dict[str, Dictionary]:
        names = {"trained", "dictionary"} & self._tensors.keys()
        require("trained" in names, f"{self.path} is damaged: its prototypes are missing.")
        return {
            name: Dictionary.read(io.BytesIO(self._tensors[name].data), self.path) for name in names
        }


def save_model(
    model: Model, path: Path, dictionary: Dictionary | None = None, half: bool = False
) -> None:
    """Without the optimiser's state, the loss's own weights, any clip, and any local path."""
    config = model.config.to_dict() | {"init_from": ""}
    config["data"] |= {"dir": "", "generate": False, "more": ()}
    weights_id = digest(b"half", model.weights_id.encode()) if half else model.weights_id
    description = formats.header("model") | {
        **{
            key: getattr(model.description, key)
            for key in ("labels", "parts", "fingerprints", "revision")
        },
        "config": config,
        "origin": dataclasses.asdict(model.description.origin),
        "weights_id": weights_id,
        "step": model.step,
    }
    params = {"encoder": model.weights["params"]["encoder"], "head": model.classifier}
    weights = flatten(model.weights | {"params": params}, "/")
    tensors = {
        key: _stored(value, half and key.startswith("params")) for key, value in weights.items()
    }
    tensors["description"] = _tensor(json.dumps(description).encode())
    tensors["trained_on"] = model.trained_on()
    if own_classes.is_own(model.config.model.name):
        tensors["encoder"] = _tensor(model.encoding.graph or _graph(model))
    for name, signs in (("trained", model.trained_signs()), ("dictionary", dictionary)):
        if signs is not None:
            examples = dataclasses.replace(
                signs.examples, vectors=_stored(signs.examples.vectors, half)
            )
            Dictionary(examples, weights_id, signs.calibration).write(content := io.BytesIO())
            tensors[name] = _tensor(content.getvalue())
    with storage.replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, {"jslr_sha256": checksum(tensors)}))


def _stored(values: Any, half: bool) -> np.ndarray:
    fits = half and values.dtype == np.float32 and np.abs(values).max(initial=0) < 6e4
    return np.asarray(values, np.float16 if fits else None, order="C")


def _graph(model: Model) -> bytes:
    sampling, blank = model.encoding.input.sampling, model.encoding.input.blank_frame
    row = 1, 1, sampling.count + GAP * (not sampling.fixed)
    frames, filled = np.zeros((*row, *blank.shape), blank.dtype), np.ones((1, 1), bool)
    clip = ClipBatch(frames, np.zeros(row, np.int32), filled)
    graph = graphs.graph_of(model.encoding.portable, model.variables, clip)
    graphs.applying(graph)  # refused now, rather than when the file is opened
    return graph


def _weights(tensors: Tensors) -> dict[str, Any]:
    tree: dict[str, Any] = {"params": {}, "batch_stats": {}}
    for name, tensor in tensors.items():
        *scopes, leaf = name.split("/")
        if scopes:
            tensor = tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor
            functools.reduce(lambda node, key: node.setdefault(key, {}), scopes, tree)[leaf] = (
                tensor
            )
    return tree


def _tensor(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8)


def _verified(path: Path) -> Tensors:
    with safetensors.safe_open(path, "numpy") as file:
        names, stated = file.keys(), (file.metadata() or {})["jslr_sha256"]
        tensors = {name: file.get_tensor(name) for name in names}
    require(stated == checksum(tensors), f"{path} is damaged: its checksum does not match.")
    return tensors


def checksum(tensors: Tensors) -> str:
    total = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        total.update(json.dumps([name, tensor.dtype.str, tensor.shape]).encode())
        total.update(tensor.data)
    return total.hexdigest()
