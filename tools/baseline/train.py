"""Times PyTorch on the episodes that `jslr benchmark` uses. tools/benchmark.py runs this."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from ml_collections import ConfigDict
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

from jslr import storage
from jslr.benchmark.clips import class_count, random_split
from jslr.benchmark.timing import peak_process_bytes, rate, seconds_of
from jslr.cli import options
from jslr.config import load_config
from jslr.data.batch import Episode
from jslr.data.loader import EpisodeLoader
from jslr.models.build import member_count
from jslr.models.precision import dtype_for
from jslr.pose.features import hand_features
from jslr.pose.normalise import PoseSettings
from jslr.target import Target
from jslr.training.recipe import Recipe
from tools.baseline.fast import FastEncoder
from tools.baseline.stgcn import STGCN
from tools.baseline.video import VIDEO_ENCODERS


def build_encoder(config: ConfigDict) -> nn.Module:
    fields = config.model.to_dict()
    name = fields.pop("name")
    if "video" in config:
        return VIDEO_ENCODERS[name](**fields)
    layout = PoseSettings(**config.pose).joint_set
    if name == "fast":
        del fields["contacts"]
        poses = np.zeros((1, 1, len(layout.joints), 3), np.float32)
        features = encoder_input(config)(poses).shape[-1]
        return FastEncoder(features=features, frames=config.frames.count, **fields)
    return STGCN(layout, **fields)


def encoder_input(config: ConfigDict) -> Callable[[Any], Any]:
    """What stands between a batch of frames and the PyTorch encoder."""
    if config.model.name != "fast":
        return lambda frames: frames
    layout = PoseSettings(**config.pose).joint_set
    features = jax.jit(lambda frames: hand_features(frames, layout, config.model.contacts).T)
    return lambda frames: torch.tensor(np.asarray(features(np.asarray(frames))))


def padded(episode: Episode) -> tuple[Tensor, ...]:
    """Frames, their mask, each clip's class in the episode and in all, and which are support."""
    frames, ids, filled = episode.clips[:3]
    if ids.shape[1] == filled.shape[1]:  # a row per clip already
        batch, mask = torch.from_numpy(frames[filled]), torch.from_numpy(ids[filled] >= 0)
    else:
        clips = [torch.from_numpy(frames[g][ids[g] == slot]) for g, slot in np.argwhere(filled)]
        batch = nn.utils.rnn.pad_sequence(clips, batch_first=True)
        mask = torch.arange(batch.shape[1]) < torch.tensor([len(clip) for clip in clips])[:, None]
    way, label, is_support, _ = (torch.from_numpy(field[filled]) for field in episode.targets)
    return batch, mask, way.long(), label.long(), is_support


class Episodes(Dataset):
    def __init__(self, loader: EpisodeLoader, config: ConfigDict) -> None:
        self.loader, self.ready = loader, []
        if config.model.name == "fast":  # its features come free, from a few episodes made ahead
            for frames, *rest in [self[number] for number in range(4)]:
                self.ready.append((encoder_input(config)(frames), *rest))

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, number: int) -> tuple[Tensor, ...]:
        if self.ready:
            return self.ready[number % len(self.ready)]
        return padded(self.loader.episode(number + 1))


class PrototypeLoss(nn.Module):
    def __init__(self, config: ConfigDict, classes: int) -> None:
        super().__init__()
        self.way, self.similarity, self.options = (
            config.episode.way,
            config.similarity,
            config.objective,
        )
        shape = member_count(config), classes, config.model.embedding
        self.proxies = nn.Parameter(0.02 * torch.randn(shape))

    def forward(self, embeddings: Tensor, way: Tensor, label: Tensor, is_support: Tensor) -> Tensor:
        embeddings = embeddings.unflatten(1, (len(self.proxies), -1)).transpose(0, 1)
        if self.similarity.distance == "cosine":
            embeddings = functional.normalize(embeddings, dim=-1)
        own = functional.one_hot(way, self.way).bool()
        supports = own.T * (is_support | self.options.leave_one_out)
        prototypes = (supports / supports.sum(1, keepdim=True)) @ embeddings
        logits, truth = self.logits(embeddings, prototypes), way.masked_fill(is_support, -100)
        if self.options.leave_one_out:
            counts = supports.sum(1)[way, None]
            others = (prototypes[:, way] * counts - embeddings) / (counts - 1)
            alone = self.paired(embeddings, others)[..., None]
            logits, truth = torch.where(own, alone, logits), way
        loss = self.cross_entropy(logits, truth)
        if self.options.proxies:
            logits = self.logits(embeddings, self.proxies)
            loss = loss + self.options.proxies * self.cross_entropy(logits, label)
        return loss

    def logits(self, embeddings: Tensor, prototypes: Tensor) -> Tensor:
        if self.similarity.distance == "cosine":
            return embeddings @ functional.normalize(prototypes, dim=-1).mT
        power = 2 if self.similarity.distance == "squared" else 1
        return -(torch.cdist(embeddings, prototypes) ** power)

    def paired(self, embeddings: Tensor, prototypes: Tensor) -> Tensor:
        if self.similarity.distance == "cosine":
            return (embeddings * functional.normalize(prototypes, dim=-1)).sum(-1)
        power = 2 if self.similarity.distance == "squared" else 1
        return -((embeddings - prototypes).norm(dim=-1) ** power)

    def cross_entropy(self, logits: Tensor, truth: Tensor) -> Tensor:
        return functional.cross_entropy(
            self.similarity.scale * logits.flatten(0, 1),
            truth.repeat(len(logits)),
            label_smoothing=self.options.smoothing,
        )


def orthogonalised(
    matrix: Tensor, factors: tuple[float, float, float], steps: int, least: float
) -> Tensor:
    """Muon's iteration in float32. PyTorch's is in bfloat16, which older CPUs only emulate."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T, factors, steps, least).T
    matrix = matrix / matrix.norm().clamp(min=least)
    for _ in range(steps):
        gram = matrix @ matrix.T
        series = torch.addmm(gram, gram, gram, beta=factors[1], alpha=factors[2])
        matrix = torch.addmm(matrix, series, matrix, beta=factors[0])
    return matrix


def optimizers(model: nn.Module, config: ConfigDict) -> list[torch.optim.Optimizer]:
    decay, muon = config.optimizer.weight_decay, config.optimizer.name == "muon"
    matrices = {layer.weight for layer in model.modules() if muon and isinstance(layer, nn.Linear)}
    rest = [param for param in model.parameters() if param not in matrices]
    adam = torch.optim.AdamW(rest, weight_decay=decay, fused=True)
    return [adam, torch.optim.Muon(list(matrices), weight_decay=decay)] if matrices else [adam]


def measure(
    config: ConfigDict, loader: EpisodeLoader, compiled: bool, chunks: int, seconds: float
) -> dict[str, Any]:
    """The baseline is spared the augmentation that jslr does on the device."""
    gpu = torch.cuda.is_available()
    device = "cuda" if gpu else "cpu"
    half = dtype_for(config.compute, device) != np.float32
    torch.backends.cudnn.allow_tf32 = half  # float32 means float32, as it does in jslr
    torch.backends.cudnn.benchmark = True
    if not (gpu or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        sys.modules[torch.optim.Muon.step.__module__]._zeropower_via_newtonschulz = orthogonalised
    encoder = build_encoder(config).to(device)
    loss = PrototypeLoss(config, class_count(config)).to(device)
    updates = optimizers(nn.ModuleList([encoder, loss]), config)
    forward = torch.compile(encoder) if compiled else encoder
    # On a CPU the step takes every core, and a worker would only compete with it.
    episodes = iter(DataLoader(Episodes(loader, config), None, num_workers=8 * gpu, pin_memory=gpu))

    def step() -> None:
        frames, mask, *targets = (x.to(device, non_blocking=True) for x in next(episodes))
        with torch.autocast(device, torch.bfloat16, enabled=half):
            if chunks == 1:
                embeddings = forward(frames, mask)
            else:
                parts = zip(frames.chunk(chunks), mask.chunk(chunks), strict=True)
                embeddings = torch.cat(
                    [checkpoint(forward, *part, use_reentrant=False) for part in parts]
                )
        loss(embeddings.float(), *targets).backward()
        for optimizer in updates:
            optimizer.step()
            optimizer.zero_grad()

    finish = torch.cuda.synchronize if gpu else lambda: None
    first_step = seconds_of(lambda: (step(), finish()))
    return {
        "version": torch.__version__,
        "chunks": chunks,
        "first_step_seconds": first_step,
        "end_to_end": rate(step, finish, seconds),
        "peak_bytes": torch.cuda.max_memory_allocated() if gpu else peak_process_bytes(),
    }


def main() -> None:
    jax.config.update("jax_platforms", "cpu")  # which leaves the GPU to PyTorch
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_config(parser)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--chunks", type=int, default=1, help="checkpointed parts of an episode")
    parser.add_argument("--seconds", type=float, default=9)
    parser.add_argument("--json", type=Path, required=True)
    rest, overrides = options.split_overrides(sys.argv[1:])
    args = parser.parse_args(rest)
    config, chunks = load_config(args.config, overrides), args.chunks
    with tempfile.TemporaryDirectory() as scratch:
        split = random_split(config, Path(scratch) / "data")
        loader = Recipe(config, [split], Target.present()).open_loader()
        while True:  # as a user would: whole if it fits, else in ever smaller parts
            try:
                storage.write_json(
                    args.json, measure(config, loader, args.compile, chunks, args.seconds)
                )
                return
            except torch.OutOfMemoryError:
                if chunks >= loader.groups:
                    raise
                chunks *= 2
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()


if __name__ == "__main__":
    main()
