"""Labels each GEMM with its module by PyTorch's own hooks, to check the tracer's names against.

The tracer reads frames and sequence numbers. This walks the autograd graph instead.
"""

import ctypes
import threading

MARK = "hook="

_process = ctypes.PyDLL(None)
_local = threading.local()


def reported(label):
    """The name that the hooks gave the call that has this label."""
    names = [part.removeprefix(MARK) for part in label.split("/") if part.startswith(MARK)]
    return names[-1] if names else ""


def watch(model):
    for name, module in model.named_modules():
        module.register_forward_pre_hook(
            lambda _, *inputs, name=name: _enter_module(name, inputs), with_kwargs=True
        )
        module.register_forward_hook(lambda _, __, output: _leave(output))


def claim(values, name=""):
    """Gives a name to the nodes behind some tensors that have none yet."""
    nodes = [tensor.grad_fn for tensor in _tensors(values)]
    while nodes:
        node = nodes.pop()
        if node is not None and "module" not in node.metadata:
            node.metadata["module"] = name
            node.register_prehook(lambda gradients: _enter(name))
            node.register_hook(lambda gradients, _: _leave(gradients))
            nodes += [each for each, _ in node.next_functions]


def _open():
    return _local.__dict__.setdefault("names", [])


def _enter_module(name, inputs):
    claim(inputs, _open()[-1] if _open() else "")
    _enter(name)


def _enter(name):
    _open().append(name)
    _process.gemmtrace_push(f"{MARK}{name}".encode())


def _leave(values):
    claim(values, _open().pop())
    _process.gemmtrace_pop()


def _tensors(value):
    if hasattr(value, "grad_fn"):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors(each)
