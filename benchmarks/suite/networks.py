"""The suite's neural networks, in plain PyTorch, with its default random weights."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    """A transformer's layer. If `gated`, it has Llama's norms and feed-forward network."""

    def __init__(
        self, width: int, heads: int, causal: bool = False, gated: bool = False, joint: bool = True
    ) -> None:
        """With `joint`, one product gives the queries, keys and values."""
        super().__init__()
        self.heads, self.causal = heads, causal
        norm, bias = (nn.RMSNorm, False) if gated else (nn.LayerNorm, True)
        self.first_norm, self.second_norm = norm(width, 1e-5), norm(width, 1e-5)
        outputs = [3 * width] if joint else [width] * 3
        self.project = nn.ModuleList(nn.Linear(width, each, bias) for each in outputs)
        self.mix = nn.Linear(width, width, bias)
        self.up, self.down = nn.Linear(width, 4 * width, bias), nn.Linear(4 * width, width, bias)
        self.gate = nn.Linear(width, 4 * width, bias) if gated else None

    def forward(self, x: Tensor) -> Tensor:
        y = self.first_norm(x)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project in self.project
            for part in project(y).split(x.shape[-1], -1)
        )
        y = functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        x = x + self.mix(y.transpose(1, 2).flatten(2))
        y = self.second_norm(x)
        y = functional.silu(self.gate(y)) * self.up(y) if self.gate else functional.gelu(self.up(y))
        return x + self.down(y)


def transformer(layers: int, width: int, heads: int, **options: bool) -> nn.Sequential:
    blocks = (Block(width, heads, **options) for _ in range(layers))
    return nn.Sequential(*blocks, nn.LayerNorm(width))


class LanguageModel(nn.Module):
    """GPT-2, without dropout, whose masks would differ in fp64."""

    def __init__(self, layers: int, width: int, heads: int, words: int, length: int) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(words, width))
        self.positions = nn.Parameter(0.02 * torch.randn(length, width))
        self.body = transformer(layers, width, heads, causal=True)

    def forward(self, tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens, self.words) + self.positions
        return functional.linear(self.body(x), self.words)


def perceptron(widths: list[int], activation: type[nn.Module]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        linear = nn.Linear(inputs, outputs)
        nn.init.xavier_normal_(linear.weight)
        layers += [linear, activation()]
    return nn.Sequential(*layers[:-1])


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(convolution(inputs, width, 1), nn.ReLU(inplace=True)),
            *(convolution(width, width, 3, stride), nn.ReLU(inplace=True)),
            convolution(width, 4 * width, 1),
        )
        same = inputs == 4 * width
        self.skip = nn.Identity() if same else convolution(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.skip(x)).relu_()


def resnet50(width: int) -> nn.Sequential:
    layers = [convolution(3, width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    inputs = width
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width << stage, 2 if stage and not block else 1))
            inputs = 4 * width << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))
