"""Runs the suite's programs on request: python -m benchmarks.suite.worker MODE DEVICE

Each line of its input is a JSON list, a method of `Session` and its arguments, and it answers each
with a line. It ends at the first failure, which may have spoiled its GPU context.
"""

import gc
import json
import os
import sys
import time

import torch
from torch.autograd import DeviceType
from torch.profiler import profile

from benchmarks.suite import programs

SAMPLE = 2**14


class Session:
    def __init__(self, mode: str, device: str) -> None:
        self.on_gpu = device == "cuda"
        self.device = device
        self.step: programs.Step
        # PyTorch's default is TF32 in convolutions, which would not be fp32's accuracy.
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = mode == "tf32"

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def build(self, name: str, dtype: torch.dtype) -> programs.Step:
        torch.manual_seed(0)
        with torch.device(self.device):
            return getattr(programs, name)(programs.Setting(dtype, tiny=not self.on_gpu))

    def start(self) -> None:
        """Loads what the first programs would otherwise wait for."""
        torch.optim.AdamW([torch.zeros(1)])
        x = torch.randn(2, *[4096 if self.on_gpu else 8] * 2, device=self.device)
        torch.mm(*x)
        self.wait()
        gc.freeze()  # so that later collections are quick

    def reference(self, name: str) -> list[float]:
        self.step = self.build(name, torch.float64)
        found = sample(self.step())
        self.release()
        return found

    def prepare(self, name: str) -> list[float] | float:
        """Builds and warms a program. Returns a sample of its first result, or else its error."""
        self.step = self.build(name, torch.float32)
        check = self.step.error if isinstance(self.step, programs.Fp64Product) else sample
        found = check(self.step())
        self.time(1)
        return found

    def time(self, steps: int) -> float:
        """The seconds of a step."""
        started = time.perf_counter()
        for _ in range(steps):
            self.step()
        self.wait()
        return (time.perf_counter() - started) / steps

    def profile(self, steps: int) -> list[tuple[int, int, str, str]]:
        """Each kernel's start and end in nanoseconds, its name, and the operator that it is for."""
        with profile() as profiler:
            self.time(steps)
        events = profiler.profiler.kineto_results.events()
        operators = {e.correlation_id(): e.name() for e in events if e.name().startswith("aten::")}
        device = DeviceType.CUDA if self.on_gpu else DeviceType.CPU
        return [
            (e.start_ns(), e.end_ns(), e.name(), operators.get(e.linked_correlation_id(), ""))
            for e in events
            if e.device_type() == device and not e.is_user_annotation()
        ]

    def release(self) -> None:
        del self.step
        gc.collect()
        torch.cuda.empty_cache()


def sample(result: torch.Tensor) -> list[float]:
    """The same random entries in every process."""
    real = torch.view_as_real(result) if result.is_complex() else result
    places = torch.randint(real.numel(), (SAMPLE,), generator=torch.Generator().manual_seed(0))
    return real.detach().take(places.to(real.device)).tolist()


def serve(session: Session) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no answer
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(session, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    serve(Session(*sys.argv[1:]))
