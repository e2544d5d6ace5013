"""ST-GCN with MSTA on padded batches. Activations are (clips, channels, frames, joints)."""

import torch
from torch import Tensor, nn

from jslr.pose.skeleton import JointSet, Part


class GraphUnit(nn.Module):
    def __init__(self, part: Part, channels: int, width: int) -> None:
        super().__init__()
        self.adjacency = nn.Parameter(torch.tensor(part.adjacency()))
        self.linear = nn.Conv2d(channels, 2 * width, 1)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        clips, _, frames, joints = x.shape
        # With channels last in memory, these permutations copy nothing.
        mapped = self.linear(x).permute(0, 2, 3, 1).reshape(clips * frames, 2 * joints, -1)
        mixer = self.adjacency.permute(1, 2, 0).reshape(joints, 2 * joints)
        mixed = torch.bmm(mixer.expand(len(mapped), -1, -1), mapped)
        return self.norm(mixed.view(clips, frames, joints, -1).permute(0, 3, 1, 2)).relu_()


class SpatialBlock(nn.Module):
    def __init__(self, part: Part, channels: int, width: int) -> None:
        super().__init__()
        self.unit = GraphUnit(part, channels, width)
        widens = channels != width
        self.shortcut = nn.Conv2d(channels, width, 1, bias=False) if widens else nn.Identity()
        self.norm = nn.BatchNorm2d(width) if widens else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.unit(x) + self.norm(self.shortcut(x))).relu_()


class TemporalBlock(nn.Module):
    def __init__(self, part: Part, width: int) -> None:
        super().__init__()
        self.unit = GraphUnit(part, width, width)
        self.conv = nn.Conv2d(width, width, (5, 1), padding=(2, 0), bias=False)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (self.norm(self.conv(self.unit(x) * mask[:, None, :, None])) + x).relu_()


class PartEncoder(nn.Module):
    def __init__(self, part: Part, widths: tuple[int, ...], temporal_blocks: int) -> None:
        super().__init__()
        self.input = nn.Linear(3, widths[0])
        steps = zip((widths[0], *widths), widths, strict=False)
        self.spatial = nn.Sequential(*(SpatialBlock(part, *step) for step in steps))
        self.temporal = nn.ModuleList(
            TemporalBlock(part, widths[-1]) for _ in range(temporal_blocks)
        )

    def forward(
        self, poses: Tensor, mask: Tensor, context: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        spatial = self.spatial(self.input(poses).permute(0, 3, 1, 2))
        x = spatial if context is None else spatial + context
        for block in self.temporal:
            x = block(x, mask)
        return spatial, x.permute(0, 2, 3, 1).mean(2)


class AttentionPool(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.hidden, self.score = nn.Linear(width, hidden), nn.Linear(hidden, 1, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        scores = self.score(self.hidden(x).tanh()).float().masked_fill(~mask[..., None], -torch.inf)
        return (scores.softmax(1) * x).sum(1)


class MSTA(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.ModuleDict(
            {
                str(taps): nn.Conv1d(width, width // 3, taps, padding="same", bias=False)
                for taps in (3, 5, 7)
            }
        )
        self.bias = nn.Parameter(torch.zeros(width))
        self.pool = AttentionPool(width, width // 3)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = (x * mask[..., None]).mT
        x = torch.cat([conv(x) for conv in self.conv.values()], 1).mT
        return self.pool((x + self.bias).relu_(), mask)


class STGCN(nn.Module):
    def __init__(
        self,
        layout: JointSet,
        widths: tuple[int, ...],
        temporal_blocks: int,
        embedding: int,
        local_gain: float,
    ) -> None:
        super().__init__()
        self.register_buffer("gain", torch.tensor([local_gain, local_gain, 1]), persistent=False)
        self.spans = [layout.span(part) for part in layout.parts]
        self.anchors = [layout.body.joints.index(part.anchor) for part in layout.parts[1:]]
        self.body, self.hands, self.face = (
            PartEncoder(part, widths, temporal_blocks)
            for part in (layout.body, layout.left, layout.face)
        )
        self.part_bias = nn.Parameter(torch.zeros(4 * widths[-1]))
        self.fusion = nn.Linear(4 * widths[-1], embedding)
        self.msta = MSTA(embedding)
        self.to(memory_format=torch.channels_last)

    def forward(self, poses: Tensor, mask: Tensor) -> Tensor:
        """`poses` is (clips, frames, joints, 3) and `mask` (clips, frames)."""
        body, left, right, face = (poses[:, :, span] for span in self.spans)
        left, right, face = (part * self.gain for part in (left, right, face))
        joints, body = self.body(body, mask)
        left_wrist, right_wrist, nose = (joints[..., at : at + 1].detach() for at in self.anchors)
        _, hands = self.hands(
            torch.cat([left, right]), mask.repeat(2, 1), torch.cat([left_wrist, right_wrist])
        )
        _, face = self.face(face, mask, nose)
        fused = self.fusion(torch.cat([body, *hands.chunk(2), face], -1) + self.part_bias)
        return self.msta(fused, mask)
