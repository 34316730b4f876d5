"""Ordinary GPU programs, for `benchmarks.gpu`. Each prints the median microseconds of a step, and
its result's relative error against the same program in fp64.

python benchmarks/programs.py [--save result.npy] bert|fp16|fp16-skinny...
"""

import argparse
import statistics
import time

import numpy as np
import torch


def timed(step, repeats):
    """The median microseconds of a warm step, and the last result."""
    times = []
    for _ in range(repeats + 2):
        torch.cuda.synchronize()
        started = time.perf_counter()
        result = step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return 1e6 * statistics.median(times[2:]), result


def bert_large():
    """With random weights, and 16 × 512 random tokens."""
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = BertModel(BertConfig(num_hidden_layers=24, **sizes), add_pooling_layer=False)
        return model.eval(), torch.randint(30_000, (16, 512))


def bert():
    model, tokens = bert_large()
    model.requires_grad_(False)
    return *timed(lambda: model(tokens)[0], 9), lambda: model.double()(tokens)[0]


def fp16(rows, calls):
    """The vendor's fp16 GEMM, for comparison. The weights take turns, not to stay in the cache."""
    x, weights = (
        torch.randn(rows, 8192).cuda().half(),
        torch.randn(4, 8192, 8192, device="cuda").half(),
    )

    def step():
        for call in range(calls):
            y = x @ weights[call % 4].T
        return y

    took, found = timed(step, 7)
    return took / calls, found, lambda: x.double() @ weights[-1].double().T


PROGRAMS = {
    "bert": bert,
    "fp16": lambda: fp16(8192, 100),
    "fp16-skinny": lambda: fp16(16, 200),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=PROGRAMS)
    parser.add_argument("--save", help="save the result, for `replay tune`, and do not check it")
    options = parser.parse_args()
    for name in options.names:
        took, found, in_fp64 = PROGRAMS[name]()
        if options.save:
            np.save(options.save, found.cpu().numpy())
        else:
            exact = in_fp64()
            print(took, float((found - exact).norm() / exact.norm()))
        del found, in_fp64
        torch.cuda.empty_cache()
