"""The geometry, with made-up model outputs; and the real models, once."""

import cmath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jslr.data import synthetic
from jslr.errors import ClipError, UserError
from jslr.ingest.entries import Span
from jslr.ingest.extractors import mediapipe, networks
from jslr.ingest.extractors.crops import Crop
from jslr.ingest.extractors.following import extracted
from tests.helpers import jslr
from tests.videos import write_video

HAND = synthetic._hand(np.zeros((1, 5)), np.zeros(1))[0]


@given(
    x=st.floats(-0.3, 0.3), y=st.floats(-0.3, 0.3), side=st.floats(40, 300), turn=st.floats(0, 6.3)
)
def test_a_crop_shows_a_point_where_it_maps_back_from(x, y, side, turn):
    crop = Crop.along(200 + 150j, cmath.exp(1j * turn), side)
    point = crop.to_image(np.array(complex(x + 0.5, y + 0.5)), 1)
    rows, columns = np.indices((300, 400)) + 0.5
    spot = 255 * np.exp(-((np.abs(columns + 1j * rows - point) / 4) ** 2))
    shown = crop.pixels(Image.fromarray(np.uint8(spot)).convert("RGB"), 224)[..., 0]
    rows, columns = np.indices(shown.shape) + 0.5
    assert (
        abs(np.average(columns + 1j * rows, weights=shown) / 224 - complex(x + 0.5, y + 0.5)) < 0.01
    )


def test_a_hands_crop_turns_with_it_and_holds_it():
    for turn in np.exp(1j * np.arange(6)):
        hand = 100 + 50j + 30 * HAND * turn
        crop = mediapipe._crop_around_hand(hand)
        assert abs(np.angle(crop.up / (-1j * turn))) < 0.1
        inside = (hand - crop.centre) / crop.up
        assert max(np.abs(inside.real).max(), np.abs(inside.imag).max()) < 0.5


def test_detections_are_decoded_from_their_anchors_and_merged():
    values, logits = np.zeros((2254, 12), np.float32), np.full((2254, 1), -9, np.float32)
    for anchor in (2 * (28 * 7 + 14), 2 * (28 * 7 + 14) + 1):  # row 7, column 14, of 8 pixels each
        values[anchor, :8], logits[anchor] = (0, 0, 20, 20, 0, 100, 0, -20), 3
    models = networks.Networks.__new__(networks.Networks)
    models.run = lambda *_: [values, logits]
    ((face, body),) = models.people(Image.new("RGB", (448, 448)), Crop(224 + 224j, -448j))
    assert face == pytest.approx((232 + 120j, -40j))
    assert body == pytest.approx((232 + 320j, -600j))


class Stage:
    """Stands in for the models. A frame's grey level says which of its moments it shows."""

    def __init__(self, *people):
        """Each person is their neck, their shoulder width, and whether their right hand waves."""
        self._people = people

    def _bodies(self, image):
        moment = round(image.getpixel((0, 0))[0] / 40)
        for neck, width, waves in self._people:
            points = np.zeros(33, complex) - 0.5j
            points[11:13] = 0.5, -0.5
            points[15:17] = 0.7 + 0.8j, -0.7 + 0.3j * waves * (moment % 3)
            points[17:21] = np.tile(points[15:17], 2) - 0.2j
            yield neck + width * points, Crop(neck, -4j * width), width

    def people(self, image, view):
        found = self._bodies(image)
        return [
            (Crop(x[0], -0.3j * width), crop)
            for x, crop, width in found
            if width > abs(view.up) / 12
        ]

    def body(self, image, crop):
        points = next(points for points, own, _ in self._bodies(image) if own == crop)
        return networks.Body(points, np.ones(33), crop)

    def hand_crop(self, image, rough):
        return rough

    def hand(self, image, crop):
        hands = [w + 0.2 * size * HAND for x, _, size in self._bodies(image) for w in x[15:17]]
        return min(hands, key=lambda hand: abs(hand.mean() - crop.centre))


def staged(tmp_path, *people, parts=("body", "hands")):
    images = [np.full((180, 320, 3), 40 * (at // 2 % 6), np.uint8) for at in range(90)]
    extractor = mediapipe.MediaPipe.__new__(mediapipe.MediaPipe)
    extractor._networks = Stage(*people)
    return extracted(write_video(tmp_path / "a.mp4", images, 30), Span(), extractor, parts)


@pytest.mark.parametrize("parts", [("body", "hands"), ("hands",)])
def test_the_one_who_signs_is_chosen_with_each_hand_at_its_wrist(tmp_path, parts):
    clip = staged(tmp_path, (160 + 70j, 60, False), (50 + 70j, 35, True), parts=parts)
    assert (len(clip.scores), clip.fps) == (45, pytest.approx(15))
    np.testing.assert_allclose(clip.keypoints[:, 5:7].mean(1), [(50, 70)] * 45)
    np.testing.assert_allclose(clip.keypoints[:, [91, 112], 0], [(74.5, 25.5)] * 45)
    assert "several people" in clip.remarks[0]


def test_a_small_signer_is_found_and_two_signers_or_none_are_refused(tmp_path):
    assert staged(tmp_path, (270 + 120j, 16, True)).scores[:, 112].all()
    with pytest.raises(ClipError, match="two people"):
        staged(tmp_path, (90 + 70j, 50, True), (230 + 70j, 50, True))
    with pytest.raises(ClipError, match="nobody"):
        staged(tmp_path)


def test_one_hand_found_twice_goes_to_the_nearer_wrist():
    body = networks.Body(np.where(np.arange(33) == 16, 5, 90 + 0j), np.ones(33), None)
    left, right = mediapipe._own_hands([20 * HAND, 20 * HAND + 1], body)
    assert left is None and right is not None


def test_the_real_models_load_and_see_nobody_in_an_empty_room(tmp_path, capfd):
    try:
        models = networks.Networks(None)
    except UserError as error:
        pytest.skip(str(error))
    room, crop = Image.new("RGB", (320, 180), "grey"), Crop(160 + 90j, -150j)
    assert models.body(room, crop) is models.hand(room, crop) is models.face(room, crop) is None
    assert np.isfinite(models.hand_crop(room, crop)).all()
    write_video(tmp_path / "signs" / "a" / "1.mp4", [np.asarray(room)] * 5)
    assert (
        jslr("prepare", tmp_path / "signs", "--out", tmp_path / "out", "--extractor=mediapipe") == 1
    )
    assert "nobody is seen" in capfd.readouterr().err
