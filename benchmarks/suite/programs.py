"""The suite's programs. Each function builds its data and returns one step of its work.

None knows of gemmtrace. Data are drawn in fp32 and then cast, so that an fp64 run has the same.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.suite import networks

Step = Callable[[], Tensor]


@dataclass(frozen=True)
class Setting:
    dtype: torch.dtype
    tiny: bool

    def size(self, real: int, tiny: int = 64) -> int:
        return tiny if self.tiny else real

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(*shape).to(self.dtype)

    def inference(self, model: nn.Module, x: Tensor) -> Step:
        model.to(self.dtype).eval().requires_grad_(False)
        return lambda: model(x)

    def training(self, model: nn.Module, loss: Step, watched: Tensor) -> Step:
        """A step of AdamW, whose result is the gradient of `watched`."""
        optimizer = torch.optim.AdamW(model.to(self.dtype).parameters(), 1e-4, fused=True)

        def step() -> Tensor:
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()
            return watched.grad

        return step


def mlp(s: Setting) -> Step:
    """Eight layers of 2048, on 8,192 rows, under torch.compile."""
    width = s.size(2048)
    model = networks.perceptron([width] * 9, nn.GELU)
    if s.dtype == torch.float32:
        model.compile(backend="eager" if s.tiny else "inductor")
    return s.inference(model, s.normal(s.size(8192), width))


def vit(s: Setting) -> Step:
    """ViT-B/16 on 64 images of 197 patches."""
    width = s.size(768, 48)
    body = networks.transformer(s.size(12, 2), width, 12)
    model = nn.Sequential(nn.Linear(3 * 16 * 16, width), body)
    return s.inference(model, s.normal(s.size(64, 2), s.size(197, 9), 3 * 16 * 16))


def decoder(s: Setting) -> Step:
    """Eight layers as wide as those of a Llama of a billion parameters, on one prompt."""
    width = s.size(2048)
    model = networks.transformer(s.size(8, 2), width, s.size(32, 4), causal=True, gated=True)
    return s.inference(model, s.normal(1, s.size(4096, 16), width))


def encoder(s: Setting) -> Step:
    """The six layers of MiniLM, on 128 sentences of 128 tokens."""
    width = s.size(384, 48)
    model = networks.transformer(s.size(6, 2), width, 12, joint=False)
    return s.inference(model, s.normal(s.size(128, 2), s.size(128, 8), width))


def gpt2(s: Setting) -> Step:
    """GPT-2 small, on 8 × 1024 tokens."""
    words, length = s.size(50257, 101), s.size(1024, 8)
    model = networks.LanguageModel(s.size(12, 2), s.size(768, 48), 12, words, length)
    tokens = torch.randint(words, (8, length + 1))
    inputs, labels = tokens[:, :-1], tokens[:, 1:].flatten()
    return s.training(
        model,
        lambda: functional.cross_entropy(model(inputs).flatten(0, 1), labels),
        model.body[0].up.weight,
    )


def pinn(s: Setting) -> Step:
    """Four hidden layers of 256 learn Burgers' equation at 131,072 points."""
    model = networks.perceptron([2, *[s.size(256)] * 4, 1], nn.Tanh)
    points = s.normal(s.size(131072), 2).requires_grad_()

    def gradient(y: Tensor) -> tuple[Tensor, ...]:
        return torch.autograd.grad(y.sum(), points, create_graph=True)[0].unbind(1)

    def loss() -> Tensor:
        u = model(points)[:, 0]
        u_t, u_x = gradient(u)
        return (u_t + u * u_x - 0.01 * gradient(u_x)[1]).square().mean()

    return s.training(model, loss, model[2].weight)


def resnet(s: Setting) -> Step:
    """On 64 images of 224 × 224."""
    side = s.size(224, 32)
    return s.inference(networks.resnet50(s.size(64, 4)), s.normal(s.size(64, 2), 3, side, side))


def distances(s: Setting) -> Step:
    """Between two sets of 16,384 points in 128 dimensions."""
    x, y = s.normal(2, s.size(16384), 128)
    return lambda: torch.cdist(x, y)


def gram(s: Setting) -> Step:
    """Of 2^20 samples of 512 features."""
    x = s.normal(s.size(2**20, 1024), s.size(512))
    return lambda: x.T @ x


def well_conditioned(s: Setting, n: int) -> Tensor:
    a = s.normal(n, n)
    a.diagonal().add_(round(2 * n**0.5))
    return a


def cholesky(s: Setting) -> Step:
    """n = 16384."""
    a = well_conditioned(s, s.size(16384))
    a = a + a.T
    return lambda: torch.linalg.cholesky(a)


def inverse(s: Setting) -> Step:
    """n = 8192."""
    a = well_conditioned(s, s.size(8192))
    return lambda: torch.linalg.inv(a)


def qr(s: Setting) -> Step:
    """Of 65536 × 1024. The result is Q, with the signs that make R's diagonal positive."""
    a = s.normal(s.size(65536, 256), s.size(1024))

    def step() -> Tensor:
        q, r = torch.linalg.qr(a)
        return q.mul_(r.diagonal().sign())

    return step


def triangular(s: Setting) -> Step:
    """n = 8192, with as many right-hand sides."""
    n = s.size(8192)
    a, b = well_conditioned(s, n).tril(), s.normal(n, n)
    return lambda: torch.linalg.solve_triangular(a, b, upper=False)


def cgemm(s: Setting) -> Step:
    """n = 4096."""
    n = s.size(4096)
    a, b = torch.view_as_complex(s.normal(2, n, n, 2))
    return lambda: a @ b


class Fp64Product:
    """A step that checks itself, as no run in a finer type could."""

    def __init__(self, n: int, dtype: torch.dtype) -> None:
        self.a, self.b = torch.randn(2, n, n, dtype=dtype)

    def __call__(self) -> Tensor:
        return self.a @ self.b

    def error(self, result: Tensor) -> float:
        """Of 24 × 24 entries, against long doubles, which NumPy multiplies without a BLAS."""
        some = slice(None, None, len(result) // 24 + 1)
        a, b, found = (
            x.cpu().numpy().astype(np.clongdouble)
            for x in (self.a[some], self.b[:, some], result[some, some])
        )
        exact = a @ b
        return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def dgemm(s: Setting) -> Step:
    """n = 8192."""
    return Fp64Product(s.size(8192), torch.float64)


def zgemm(s: Setting) -> Step:
    """n = 4096."""
    return Fp64Product(s.size(4096), torch.complex128)
