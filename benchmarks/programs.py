"""Ordinary fp32 GPU programs, for `benchmarks.gpu`. Each prints the median microseconds of a step,
and its result's relative error against the same program in fp64.

python benchmarks/programs.py bert|training|solver...
"""

import copy
import statistics
import sys
import time

import torch


def median_microseconds(step, repeats=9):
    times = []
    for _ in range(repeats + 2):
        torch.cuda.synchronize()
        started = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return 1e6 * statistics.median(times[2:])


def bert_large():
    """With random weights, and 16 × 512 random tokens."""
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = BertModel(BertConfig(num_hidden_layers=24, **sizes), add_pooling_layer=False)
        return model.eval(), torch.randint(30_000, (16, 512))


@torch.no_grad()
def bert():
    model, tokens = bert_large()
    took = median_microseconds(lambda: model(tokens))
    return took, model(tokens)[0], model.double()(tokens)[0]


def training():
    """A step of Adam on BERT-large. Its result is the first layer's first gradient."""
    model, tokens = bert_large()
    target = torch.randn(*tokens.shape, 1024, device="cuda")

    def gradient(model):
        model.zero_grad()
        (model(tokens)[0] - target).square().mean().backward()
        return model.encoder.layer[0].intermediate.dense.weight.grad.clone()

    found, exact = gradient(model), gradient(copy.deepcopy(model).double())
    adam = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    return median_microseconds(lambda: (gradient(model), adam.step()), 5), found, exact


def solver():
    """CuPy's linalg.solve, which is cuSOLVER's LU, at n = 24576 with 1024 right-hand sides."""
    import cupy

    torch.manual_seed(0)
    n = 24576
    a, b = torch.randn(n, n, device="cuda"), torch.randn(n, 1024, device="cuda")
    a.diagonal().add_(2 * n**0.5)

    def solve(a, b):
        return torch.from_dlpack(cupy.linalg.solve(cupy.from_dlpack(a), cupy.from_dlpack(b)))

    return median_microseconds(lambda: solve(a, b), 3), solve(a, b), solve(a.double(), b.double())


if __name__ == "__main__":
    for name in sys.argv[1:]:
        took, found, exact = {"bert": bert, "training": training, "solver": solver}[name]()
        print(took, float((found - exact).norm() / exact.norm()))
