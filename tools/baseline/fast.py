"""The fast encoder. Its input is `jslr.pose.features.hand_features`, made beforehand."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        self.taps = nn.Parameter(torch.randn(5, width) / 5**0.5)
        self.norm = nn.LayerNorm(width)
        self.expand, self.reduce = (
            nn.Linear(width, expansion * width),
            nn.Linear(expansion * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        # As an image one pixel wide with channels last, which copies nothing.
        image, kernel = x[:, :, None].permute(0, 3, 1, 2), self.taps.T[:, None, :, None]
        y = functional.conv2d(image, kernel, padding=(2, 0), groups=x.shape[-1])
        return self.reduce(self.expand(self.norm(y[..., 0].mT)).relu_())


class Member(nn.Module):
    def __init__(
        self,
        features: int,
        frames: int,
        hand_width: int,
        width: int,
        blocks: int,
        expansion: int,
        lift: int,
        embedding: int,
        dropout: float,
        drop_path: float,
    ) -> None:
        super().__init__()
        self.dropout, self.drop_path = dropout, drop_path
        self.hand_in = nn.Linear(features, hand_width)
        self.hand_out = nn.Linear(hand_width, hand_width)
        self.fusion = nn.Linear(2 * hand_width, width)
        self.places = nn.Parameter(0.3 * torch.randn(width, frames))
        self.block = nn.ModuleList(Block(width, expansion) for _ in range(blocks))
        self.norm, self.lift = nn.LayerNorm(width), nn.Linear(width, lift * width)
        self.projection = nn.Linear(lift * width, embedding)

    def dropped(self, x: Tensor, rate: float, channels: int) -> Tensor:
        return x * functional.dropout(x.new_ones(len(x), 1, channels), rate, self.training)

    def forward(self, hands: Tensor) -> Tensor:
        left, right = self.hand_out(self.hand_in(hands).relu_()).relu_().unbind(-2)
        lead = (left - right).relu()  # gives the larger and the smaller of the two
        x = self.fusion(torch.cat([right + lead, left - lead], -1)) + self.places.T
        x = self.dropped(x, self.dropout, x.shape[-1])
        for block in self.block:
            x = x + self.dropped(block(x), self.drop_path, 1)
        pooled = self.lift(self.norm(x)).max(1).values.relu()
        return self.projection(functional.dropout(pooled, self.dropout, self.training))


class FastEncoder(nn.Module):
    def __init__(
        self, members: int, symmetric: bool, positions: bool, pooling: str, **sizes: Any
    ) -> None:
        super().__init__()
        if not (symmetric and positions and pooling == "max"):
            raise ValueError("The baseline has the presets' form of the fast encoder only.")
        self.member = nn.ModuleList(Member(**sizes) for _ in range(members))

    def forward(self, hands: Tensor, mask: Tensor) -> Tensor:
        return torch.cat([functional.normalize(member(hands)) for member in self.member], 1)
