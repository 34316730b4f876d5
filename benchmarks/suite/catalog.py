"""The suite's programs, and the modes in which each is run. Their code is in programs.py."""

from pathlib import Path
from typing import NamedTuple

MODES = ("native", "tf32", "ours", "one-product")


class Program(NamedTuple):
    title: str
    fp64: bool = False
    convolves: bool = False
    compiled: bool = False

    def has(self, mode: str) -> bool:
        return mode != "one-product" or not (self.fp64 or self.convolves)

    def pipeline(self, mode: str) -> str | None:
        """What `replay apply` is given, if it is used."""
        if mode == "one-product":
            return str(Path(__file__).with_name("one_product.yaml"))
        if mode == "ours":
            return "fast64.yaml" if self.fp64 else "fast.yaml"
        return None


PROGRAMS = {
    "vit": Program("Vision transformer"),
    "decoder": Program("Decoder, 4,096 tokens"),
    "gpt2": Program("GPT-2 training step"),
    "encoder": Program("Encoder, 384 wide"),
    "pinn": Program("Physics-informed network"),
    "resnet": Program("ResNet-50", convolves=True),
    "distances": Program("Pairwise distances"),
    "gram": Program("Gram matrix"),
    "cholesky": Program("Cholesky"),
    "inverse": Program("Inverse"),
    "qr": Program("Tall QR"),
    "triangular": Program("Triangular solve"),
    "cgemm": Program("cgemm"),
    "dgemm": Program("dgemm", fp64=True),
    "zgemm": Program("zgemm", fp64=True),
    "mlp": Program("Compiled MLP", compiled=True),  # last, as it compiles while the others run
}
