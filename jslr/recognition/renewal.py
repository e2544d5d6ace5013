"""Embedding a dictionary's examples again, for weights other than those that built it."""

import dataclasses

import numpy as np

from jslr import console
from jslr.data.labels import UNKNOWN, label_numbers
from jslr.data.records import unpacked
from jslr.errors import ClipError, UserError, explained, require, some
from jslr.pose.clip import PoseClip
from jslr.recognition.dictionary import Dictionary, Example
from jslr.recognition.model import Model

_CLIPS_AT_ONCE = 256


def without_clips(dictionary: Dictionary) -> list[str]:
    """The names of the enrolled examples whose clips were not kept, as in format 1."""
    examples = dictionary.examples
    return examples.ids[~np.isin(examples.recordings, ["", *dictionary.clips])].tolist()


def renewed(dictionary: Dictionary, model: Model) -> Dictionary:
    """Enrolled examples come from their clips, and trained signs from the model's own."""
    other = f"The dictionary was built with other weights than step {model.step} of {model.path}"
    lost = without_clips(dictionary)
    require(
        not lost,
        f"{other}, and keeps no clip of {some(lost, 3)}. Use the model that built it, or enroll "
        "its examples again, into a new dictionary.",
    )
    examples, trained = dictionary.examples, model.trained_signs()
    is_trained = examples.recordings == ""
    own = label_numbers(examples.labels[is_trained], trained.examples.labels.tolist())
    unknown = examples.labels[is_trained][own == UNKNOWN].tolist()
    require(
        not unknown,
        f"{other}, which did not train on {some(unknown)}. Use the model that built it, or take "
        "those signs out with `jslr enroll --remove`.",
    )
    vectors = np.empty((len(examples), trained.examples.vectors.shape[1]), np.float32)
    counts, still = examples.counts.copy(), examples.still.copy()
    still[is_trained] = trained.examples.still[own]
    vectors[is_trained] = trained.examples.vectors[own]
    counts[is_trained] = trained.examples.counts[own]
    listed, enrolled = dictionary.listed(), np.flatnonzero(~is_trained)
    for start in range(0, len(enrolled), _CLIPS_AT_ONCE):
        rows = enrolled[start : start + _CLIPS_AT_ONCE]
        features = [_features(dictionary, listed[row], model) for row in rows]
        source = model.encoding.input.source(features)
        vectors[rows], still[rows] = model.embed(source), model.encoding.input.still(source)
    console.note(
        f"{other}, so its examples were embedded again. Any `jslr enroll` on it stores the result."
    )
    examples = dataclasses.replace(examples, vectors=vectors, counts=counts, still=still)
    return Dictionary(examples, model.weights_id, trained.calibration, dictionary.clips)


def _features(dictionary: Dictionary, example: Example, model: Model) -> object:
    with explained(f"The dictionary's clip of {example.name} is damaged"):
        clip = unpacked(dictionary.clips[example.recording])
    held, wanted = "pose" if isinstance(clip, PoseClip) else "frames", model.encoding.input.modality
    require(
        held == wanted,
        f"The dictionary was built with other weights, for {held}, and this model reads {wanted}.",
    )
    try:
        return model.encoding.input.features(clip)
    except ClipError as error:
        raise UserError(
            f"This model cannot read the dictionary's example {example.name}: {error}. "
            f"Take it out with `jslr enroll --remove-example {example.id}`."
        ) from error
