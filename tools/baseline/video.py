"""The video backbones. Activations are (clips, channels, frames, height, width), channels last."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from jslr.models.video.inception import POOLS, STAGES, scaled

Triple = tuple[int, ...]
ONE, THREE = (1, 1, 1), (3, 3, 3)


class ConvUnit(nn.Conv3d):
    def __init__(
        self,
        channels: int,
        width: int,
        taps: Triple = ONE,
        strides: Triple = ONE,
        relu: bool = True,
    ) -> None:
        super().__init__(channels, width, taps, strides, [size // 2 for size in taps], bias=False)
        self.norm, self.relu = nn.BatchNorm3d(width), relu

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(super().forward(x))
        return x.relu_() if self.relu else x


class FactorisedUnit(nn.Sequential):
    def __init__(
        self,
        channels: int,
        width: int,
        taps: Triple,
        strides: Triple = ONE,
        relu: bool = True,
        middle: int = 0,
    ) -> None:
        super().__init__()
        self.space = ConvUnit(channels, middle or width, (1, *taps[1:]), (1, *strides[1:]))
        self.time = ConvUnit(middle or width, width, (taps[0], 1, 1), (strides[0], 1, 1), relu)


class Residual(nn.Module):
    def __init__(self, channels: int, width: int, strides: Triple, **layers: nn.Module) -> None:
        super().__init__()
        self.layers = list(layers.values())
        for name, layer in layers.items():
            self.add_module(name, layer)
        same = channels == width and strides == ONE
        self.shortcut = nn.Identity() if same else ConvUnit(channels, width, ONE, strides, False)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for layer in self.layers:
            y = layer(y)
        return (y + self.shortcut(x)).relu_()


def max_pool(x: Tensor, sizes: Triple, strides: Triple) -> Tensor:
    sizes = tuple(
        size if length > 1 else 1 for size, length in zip(sizes, x.shape[2:], strict=True)
    )
    return functional.max_pool3d(x, sizes, strides, [(size - 1) // 2 for size in sizes])


class VideoEncoder(nn.Module):
    def finish(self, channels: int, embedding: int, centre: bool) -> None:
        self.centre, self.norm = centre, nn.BatchNorm1d(channels) if centre else nn.Identity()
        self.projection = nn.Linear(channels, embedding)
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        x = frames / 255
        pathways = self.features((x - x.mean(1, True) if self.centre else x).permute(0, 4, 1, 2, 3))
        return self.projection(self.norm(torch.cat([x.mean((2, 3, 4)) for x in pathways], 1)))


def bottleneck(channels: int, width: int, time_taps: int, stride: int) -> Residual:
    strides = (1, stride, stride)
    return Residual(
        channels,
        4 * width,
        strides,
        reduce=ConvUnit(channels, width, (time_taps, 1, 1)),
        space=ConvUnit(width, width, (1, 3, 3), strides),
        expand=ConvUnit(width, 4 * width, relu=False),
    )


class SlowFast(VideoEncoder):
    def __init__(
        self, width: int, depths: Triple, embedding: int, centre: bool, alpha: int, beta: float
    ) -> None:
        super().__init__()
        self.alpha, self.depths = alpha, depths
        slow, fast = widths = width, max(1, round(width * beta))
        self.slow_stem = ConvUnit(3, slow, (1, 7, 7), (1, 2, 2))
        self.fast_stem = ConvUnit(3, fast, (5, 7, 7), (1, 2, 2))
        self.lateral, self.slow, self.fast = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for stage, depth in enumerate(depths):
            self.lateral.append(ConvUnit(fast, 2 * fast, (5, 1, 1), (alpha, 1, 1)))
            slow += 2 * fast
            for at in range(depth):
                stride = 2 if stage and not at else 1
                self.slow.append(
                    bottleneck(slow, widths[0] << stage, 1 if stage < 2 else 3, stride)
                )
                self.fast.append(bottleneck(fast, widths[1] << stage, 3, stride))
                slow, fast = (4 * base << stage for base in widths)
        self.finish(slow + fast, embedding, centre)

    def features(self, x: Tensor) -> list[Tensor]:
        stems = self.slow_stem(x[:, :, :: self.alpha]), self.fast_stem(x)
        slow, fast = (max_pool(stem, (1, 3, 3), (1, 2, 2)) for stem in stems)
        for stage, lateral in enumerate(self.lateral):
            slow = torch.cat([slow, lateral(fast)], 1)
            for at in range(sum(self.depths[:stage]), sum(self.depths[: stage + 1])):
                slow, fast = self.slow[at](slow), self.fast[at](fast)
        return [slow, fast]


class ResNet(VideoEncoder):
    def __init__(
        self, width: int, depths: Triple, embedding: int, centre: bool, full_stages: int = 0
    ) -> None:
        super().__init__()

        def unit(stage: int, channels: int, out: int, *options: Any) -> nn.Module:
            if stage >= len(depths) - full_stages:
                return ConvUnit(channels, out, THREE, *options)
            middle = 9 * channels * out // (3 * channels + out)
            return FactorisedUnit(channels, out, THREE, *options, middle=middle)

        self.stem = FactorisedUnit(3, width, (3, 7, 7), (1, 2, 2), middle=round(width * 45 / 64))
        self.block, channels = nn.Sequential(), width
        for stage, depth in enumerate(depths):
            for at in range(depth):
                out, strides = width << stage, (2, 2, 2) if stage and not at else ONE
                first, second = (
                    unit(stage, channels, out, strides),
                    unit(stage, out, out, ONE, False),
                )
                self.block.append(Residual(channels, out, strides, first=first, second=second))
                channels = out
        self.finish(channels, embedding, centre)

    def features(self, x: Tensor) -> list[Tensor]:
        return [self.block(self.stem(x))]


class InceptionBlock(nn.Module):
    def __init__(self, channels: int, widths: Triple, unit: type[nn.Module]) -> None:
        super().__init__()
        self.point, self.pooled = ConvUnit(channels, widths[0]), ConvUnit(channels, widths[5])
        self.reduce = nn.ModuleList(ConvUnit(channels, widths[at]) for at in (1, 3))
        self.wide = nn.ModuleList(unit(widths[at], widths[at + 1], THREE) for at in (1, 3))

    def forward(self, x: Tensor) -> Tensor:
        wide = (wide(reduce(x)) for reduce, wide in zip(self.reduce, self.wide, strict=True))
        return torch.cat([self.point(x), *wide, self.pooled(max_pool(x, THREE, ONE))], 1)


class Inception(VideoEncoder):
    def __init__(
        self, width: int, depths: Triple, embedding: int, centre: bool, unit: type[nn.Module]
    ) -> None:
        super().__init__()
        self.stem = unit(3, width, (7, 7, 7), (2, 2, 2))
        self.reduce, self.wide = ConvUnit(width, width), unit(width, 3 * width, THREE)
        self.block, self.pools, channels = nn.ModuleList(), {}, 3 * width
        for stage, depth in enumerate(depths):
            self.pools[len(self.block)] = POOLS[stage]
            for widths in (scaled(standard, width) for standard in STAGES[stage][:depth]):
                self.block.append(InceptionBlock(channels, widths, unit))
                channels = sum(widths[::2]) + widths[5]
        self.finish(channels, embedding, centre)

    def features(self, x: Tensor) -> list[Tensor]:
        x = self.wide(self.reduce(max_pool(self.stem(x), *POOLS[0])))
        for at, block in enumerate(self.block):
            x = block(max_pool(x, *self.pools[at]) if at in self.pools else x)
        return [x]


VIDEO_ENCODERS = {
    "slowfast": SlowFast,
    "r2plus1d": ResNet,
    "r3plus2plus1d": ResNet,
    "i3d": lambda **fields: Inception(**fields, unit=ConvUnit),
    "s3d": lambda **fields: Inception(**fields, unit=FactorisedUnit),
}
