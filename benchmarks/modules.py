"""Times what naming PyTorch's modules adds to each GEMM.

python -m benchmarks.modules [--rounds N]

The models are so narrow that the host's time is all that counts. One process runs each in turns
under two plans that rewrite nothing: one selects by label, and the other by module, which switches
naming on. The figure is the median difference between neighbouring steps, over the GEMMs of a step.
It thus includes the naming of every autograd node, most of which make no GEMM.
It uses the CPU, and then a GPU if there is one.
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


def rows(device, plans, rounds):
    for name, step in steps(device).items():
        turns = ([microseconds_a_call(step, plan, device) for plan in plans] for _ in range(rounds))
        without, named = np.array(list(turns)).T
        low, middle, high = np.percentile(named - without, [25, 50, 75])
        yield name, f"{np.median(without):.1f}", f"{middle:.1f}", f"{low:.1f} to {high:.1f}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    plans = []
    with tempfile.TemporaryDirectory() as folder:
        for key in ("label", "module"):
            path = Path(folder, f"{key}.yaml")
            path.write_text(f"passes: [keep-native: {{where: {{{key}: other}}}}]")
            plans.append(gemmtrace.applied(path, quiet=True))
    for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        where = platform.machine() if device == "cpu" else torch.cuda.get_device_name()
        heads = (f"for each GEMM, on {where}", ">without names µs", ">added µs", ">middle half")
        print(*table(heads, list(rows(device, plans, options.rounds))), "", sep="\n", flush=True)
    print(f"PyTorch {torch.__version__}, Python {platform.python_version()}")


if __name__ == "__main__":
    main()
