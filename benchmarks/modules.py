"""Times what naming PyTorch's modules adds to each GEMM.

python -m benchmarks.modules [--device cuda] [--rounds N]

The models are so narrow that the host's time is all that counts. One process runs each in turns
under two plans that rewrite nothing: one selects by label, and the other by module, which switches
naming on. The figure is the median difference between neighbouring steps, over the GEMMs of a step.
It thus includes the naming of every autograd node, most of which make no GEMM.
"""

import argparse
import platform
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers

import gemmtrace
from tracer.support.terminal import table


def steps(device):
    """The functions to time, by name."""
    sizes = {"n_layer": 6, "n_head": 2, "n_embd": 16, "vocab_size": 64}
    config = transformers.GPT2Config(**sizes, attn_implementation="eager")
    gpt2, ids = transformers.GPT2LMHeadModel(config).to(device).eval(), torch.arange(8)[None]
    layers = [each for _ in range(4) for each in (torch.nn.Linear(16, 16), torch.nn.Tanh())]
    mlp, x = torch.nn.Sequential(*layers).to(device), torch.ones(8, 16, device=device)
    ids, x = ids.to(device), x.requires_grad_()

    def forces():
        torch.autograd.grad(mlp(x).sum(), x, create_graph=True)[0].sum().backward()

    return {
        "GPT-2, inference": torch.no_grad()(lambda: gpt2(ids)),
        "GPT-2, forward and backward": lambda: gpt2(ids).logits.sum().backward(),
        "MLP, with a double backward": forces,
    }


def microseconds_a_call(step, plan, device):
    # A CPU's own time leaves out other processes. Waiting for a GPU's threads is real time.
    clock = time.thread_time if device == "cpu" else time.perf_counter
    with plan as counts:
        step()
        start = clock()
        step()
        seconds = clock() - start
    return 1e6 * seconds / (counts.calls / 2)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    plans, rows = [], []
    with tempfile.TemporaryDirectory() as folder:
        for key in ("label", "module"):
            path = Path(folder, f"{key}.yaml")
            path.write_text(f"passes: [keep-native: {{where: {{{key}: other}}}}]")
            plans.append(gemmtrace.applied(path, quiet=True))
    for name, step in steps(options.device).items():
        times = np.array(
            [
                [microseconds_a_call(step, plan, options.device) for plan in plans]
                for _ in range(options.rounds)
            ]
        )
        low, middle, high = np.percentile(times[:, 1] - times[:, 0], [25, 50, 75])
        without = np.median(times[:, 0])
        rows.append((name, f"{without:.1f}", f"{middle:.1f}", f"{low:.1f} to {high:.1f}"))
    where = platform.machine() if options.device == "cpu" else torch.cuda.get_device_name()
    heads = ("step", ">without names µs", ">added µs", ">middle half")
    print(f"For each GEMM, on {where}, PyTorch {torch.__version__}", *table(heads, rows), sep="\n")


if __name__ == "__main__":
    main()
