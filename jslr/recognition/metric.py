"""A metric that adapts to a dictionary's examples."""

import dataclasses

import numpy as np

from jslr.data.batch import Array
from jslr.data.labels import label_numbers
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.scoring import Prototypes

_CENTRE_DOUBT = 5  # in signs: the mean of fewer says more about them than about the signer
_RIDGE = 1 / 30  # of the variance within signs: a direction with this much is shrunk by a third
_MOST_DIRECTIONS = 128
_MOST_RESIDUALS = 1000


@dataclasses.dataclass(frozen=True)
class Metric:
    """Centres on the examples, and shrinks the directions in which a sign's own examples vary."""

    similarity: Similarity
    centre: np.ndarray
    directions: np.ndarray  # (count, width)
    shrinking: np.ndarray  # the share that is taken off along each

    @classmethod
    def fit(cls, examples: Embeddings, similarity: Similarity) -> "Metric":
        examples, prototypes = examples.usable, Prototypes(examples, similarity)
        signs = len(prototypes.labels)
        centre = prototypes.vectors.mean(0) * (signs / (signs + _CENTRE_DOUBT))
        own = label_numbers(examples.labels, prototypes.labels)
        varied = np.flatnonzero(prototypes.counts[own] > examples.counts)
        varied = varied[:: max(1, -(-len(varied) // _MOST_RESIDUALS))]
        residuals = similarity.project(examples.vectors[varied]) - prototypes.vectors[own[varied]]
        variances, mixes = np.linalg.eigh(residuals @ residuals.T)
        kept = np.flatnonzero(variances > 1e-4 * variances.sum() + 1e-12)[-_MOST_DIRECTIONS:]
        directions = (mixes[:, kept] / np.sqrt(variances[kept])).T @ residuals
        gains = (1 + variances[kept] / (_RIDGE * variances.sum())) ** -0.5
        return cls(similarity, centre, directions, 1 - gains)

    def __call__(self, vectors: Array) -> Array:
        centred = self.similarity.project(vectors) - self.centre
        return centred - (centred @ self.directions.T * self.shrinking) @ self.directions

    def applied(self, clips: Embeddings) -> Embeddings:
        return dataclasses.replace(clips, vectors=self(clips.vectors))
