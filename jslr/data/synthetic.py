"""Generated signs for the demo: articulated figures that need no download."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from jslr.data import shards
from jslr.data.dataset import Origin
from jslr.data.records import Clip, ClipInfo, content_of
from jslr.pose import skeleton
from jslr.pose.clip import PoseClip

# Signs and signers of each split. No sign or signer is in two splits.
DEMO_SPLITS = {"train": (120, 6), "val": (20, 6), "test": (30, 8)}
_WIDTH, _HEIGHT, _FPS = 640, 480, 25

# Points are complex numbers, x + iy, in shoulder widths from the neck, with y downwards.
_REST = 0.55 + 1.7j
_NOSE = -0.55j
_FINGER_ANGLES = np.array([-0.9, -0.3, 0.0, 0.25, 0.5])
_PALM = np.array([0.35, 0.95, 1.0, 0.95, 0.85])
_PHALANGES = np.array([0.42, 0.3, 0.24])


@dataclasses.dataclass(frozen=True)
class Sign:
    curls: np.ndarray  # (2, 5): each finger at the start and at the end, 0 straight to 1 closed
    facing: float
    place: complex
    stroke: complex
    roundness: float  # 0 for a line, 1 for a circle
    repeats: float
    two_handed: bool

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Sign":
        curls = rng.integers(2, size=(2, 5))
        return cls(
            curls=curls if rng.random() < 0.5 else curls[[0, 0]],
            facing=rng.uniform(-1.2, 1.2),
            place=complex(rng.uniform(0, 0.6), rng.uniform(-0.4, 0.8)),
            stroke=rng.uniform(0.08, 0.3) * np.exp(2j * np.pi * rng.random()),
            roundness=rng.choice([0.0, 0.0, 1.0, -1.0]),
            repeats=rng.choice([0.5, 1.0, 2.0]),
            two_handed=rng.random() < 0.4,
        )


@dataclasses.dataclass(frozen=True)
class Signer:
    shoulders: float  # in pixels
    neck: complex  # in pixels
    arm: float
    hand: float
    tilt: float
    frames: float
    noise: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Signer":
        return cls(
            shoulders=rng.uniform(90, 140),
            neck=complex(rng.uniform(260, 380), rng.uniform(150, 200)),
            arm=rng.uniform(0.85, 1.05),
            hand=rng.uniform(0.2, 0.28),
            tilt=rng.normal(0, 0.05),
            frames=rng.uniform(24, 44),
            noise=rng.uniform(0.005, 0.02),
        )


def perform(sign: Sign, signer: Signer, rng: np.random.Generator) -> PoseClip:
    time = np.linspace(0, 1, round(signer.frames * rng.uniform(0.85, 1.15)))
    raised = np.clip(np.minimum(time, 1 - time) / rng.uniform(0.1, 0.25), 0, 1)
    progress = np.clip((time - 0.2) / 0.6, 0, 1)
    turn = 2 * np.pi * sign.repeats * progress
    path = sign.stroke * rng.uniform(0.7, 1.3) * (np.cos(turn) + 1j * sign.roundness * np.sin(turn))
    place = sign.place + complex(*rng.normal(0, 0.08, 2))
    curls = sign.curls[0] + np.diff(sign.curls, axis=0) * progress[:, None] + rng.normal(0, 0.15, 5)
    facing = sign.facing + rng.normal(0, 0.25)

    points = np.full((len(time), skeleton.WHOLEBODY_JOINTS), np.nan, complex)
    points[:, :5] = _NOSE + np.array([0, 0.1 - 0.1j, -0.1 - 0.1j, 0.24 - 0.05j, -0.24 - 0.05j])
    points[:, 23:40] = _NOSE - 0.05j + 0.25 * np.exp(1j * np.linspace(np.pi, 0, 17))
    points[:, 83:91] = _NOSE + 0.11j + 0.04 * np.exp(1j * np.linspace(-np.pi, np.pi, 8, False))
    points[:, skeleton.NOSE_TIP] = _NOSE
    sides = (
        (skeleton.LEFT_SHOULDER, skeleton.LEFT_HAND, raised * sign.two_handed),
        (skeleton.RIGHT_SHOULDER, skeleton.RIGHT_HAND, raised),
    )
    for shoulder, root, lift in sides:
        wrist = _REST + lift * (place + path - _REST)
        hand = _hand(curls * lift[:, None], np.pi + lift * (facing - np.pi)) * signer.hand
        limb = np.column_stack([_arm(wrist, signer.arm), wrist[:, None] + hand])
        joints = [shoulder, shoulder + 2, shoulder + 4, *range(root, root + skeleton.HAND_JOINTS)]
        points[:, joints] = limb if root == skeleton.LEFT_HAND else -limb.conj()

    points += rng.normal(0, signer.noise, (*points.shape, 2)) @ [1, 1j]
    pixels = signer.neck + points * signer.shoulders * np.exp(1j * signer.tilt)
    scores = np.isfinite(pixels) * rng.uniform(0.6, 1, pixels.shape)
    keypoints = np.nan_to_num(np.stack([pixels.real, pixels.imag], axis=-1))
    return PoseClip(keypoints, scores, _WIDTH, _HEIGHT, _FPS)


def _arm(wrist: np.ndarray, bone: float) -> np.ndarray:
    """Shoulder, elbow and wrist; the elbow bends outwards."""
    shoulder = np.full_like(wrist, 0.5)
    reach = wrist - shoulder
    bend = np.arccos(np.minimum(np.abs(reach) / (2 * bone), 1))
    elbow = shoulder + bone * np.exp(1j * (np.angle(reach) - bend))
    return np.column_stack([shoulder, elbow, wrist])


def _hand(curls: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """21 joints relative to the wrist, in palm lengths."""
    bends = np.concatenate([[0], np.arange(1, 4)]) * curls[..., None]
    lengths = np.column_stack([_PALM, np.tile(_PHALANGES, (5, 1))])
    bones = lengths * np.cos(bends) * np.exp(1j * (_FINGER_ANGLES[:, None] - 0.2 * bends))
    fingers = bones.cumsum(-1).reshape(len(curls), -1) * -1j * np.exp(1j * facing[:, None])
    return np.column_stack([np.zeros(len(curls)), fingers])


def demo_clips(
    splits: dict[str, tuple[int, int]] = DEMO_SPLITS, seed: int = 0
) -> Iterator[tuple[ClipInfo, PoseClip]]:
    rng = np.random.default_rng(seed)
    for split, (sign_count, signer_count) in splits.items():
        signers = [Signer.draw(rng) for _ in range(signer_count)]
        for number in range(sign_count):
            sign, label = Sign.draw(rng), f"{split}-sign-{number:03}"
            for at, signer in enumerate(signers):
                info = ClipInfo(f"{label}-{at}", label, split, f"{split}-{at}", "synthetic")
                yield info, perform(sign, signer, rng)


def write_synthetic(
    out: Path, clips: Iterable[tuple[ClipInfo, Clip]], modality: str = "pose"
) -> None:
    contents = ((info, content_of(clip)) for info, clip in clips)
    with shards.staging(out) as folder:
        shards.write_dataset(folder, contents, Origin(modality, synthetic=True))
