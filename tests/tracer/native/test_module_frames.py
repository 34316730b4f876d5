"""Modules are found in every CPython, and a PyTorch that we do not know leaves them unknown.

A few lines of C and Python stand in for PyTorch, which most of these interpreters lack.
"""

import sys

import pytest

from tests.tracer.native.test_python_frames import SHARED, every_python, program

TORCH_CPU = """
typedef unsigned long word;
typedef struct { word *node, unused[2]; } reference;
word node[] = {0, 3 | 1ul << 32, 0, 0, 0, 1}, *running;
word next_number(void) __asm__("_ZN2at15sequence_number17get_and_incrementEv");
word next_number(void) { static word count; return count++; }
word thread(void) __asm__("_ZN2at14RecordFunction15currentThreadIdEv");
word thread(void) { return 1; }
reference current(void) __asm__(CURRENT_NODE);
reference current(void) { if (running) running[1]++; return (reference){running}; }
void make_node(void) { node[2] = next_number(); }
void run_node(word thread) { node[5] = thread; running = node; }
int references(void) { return (int)node[1]; }
"""
PRELUDE = """
torch = ctypes.CDLL("./libtorch_cpu.so"); ctypes.CDLL("./libtorch_python.so")
class Module:
    def __init__(self, **children):
        object.__setattr__(self, "training", True)
        self.__dict__["_modules"] = children
    def named_modules(self): pass
    def __call__(self, *names):
        return self.forward(*names)
    def forward(self, *names):
        if names:
            return self._modules[names[0]](*names[1:])
        torch.make_node(); f()
model = Module(a=Module(), b=Module(c=Module()))
"""


def with_torch(work, body, current_node="_ZN5torch8autograd16get_current_nodeEv"):
    work.compile(TORCH_CPU, *SHARED, f'-DCURRENT_NODE="{current_node}"', name="libtorch_cpu.so")
    work.compile("", *SHARED, name="libtorch_python.so")
    return program(work, PRELUDE + body)


def names(trace):
    return [call.module for call in trace]


@every_python
def test_modules_are_found_in_frames_and_dictionaries(work, python):
    body = """
class Mixin:
    def generate(this):
        (lambda: this._modules["größe"]("b", "c"))()  # which keeps `this` in a cell
class Model(Module, Mixin): pass
def no_method(model):
    f(); model._modules["b"]("c")
outer = Model(größe=model)
model("a"); model.forward("b", "c"); outer.generate(); no_method(model); model()
vars(model).update((f"x{i}", i) for i in range(500))
model._modules.update((f"m{i}", Module()) for i in range(500))
del model._modules["a"]
model("m499"); model("b")
torch.run_node(1); f()
assert torch.references() == 3
"""
    trace = work.trace(python, with_torch(work, body), capture="meta")
    assert names(trace) == ["a", "b.c", "größe.b.c", "", "c", "", "m499", "b", "b"]


def test_a_model_that_is_rearranged_between_passes_has_its_new_names(work):
    body = """
import random
random.seed(0)
class Chain(Module):
    def forward(self):
        for name, layer in self._modules.items():
            print(name); layer()
layers = [Module() for _ in range(20)]
chain = Chain(**{f"n{i}": layer for i, layer in enumerate(layers)})
for step in range(200):
    chain()
    if step % 3 == 2:  # a layer is renamed, and one may be left out
        items = list(chain._modules.items())
        at = random.randrange(1, len(items))
        items[at] = f"r{step}", items[at][1]
        if step % 30 == 2: del items[random.randrange(len(items))]
        chain._modules.clear(); chain._modules.update(items)
"""
    script = with_torch(work, body)
    expected = work.run(sys.executable, script).stdout.split()
    assert names(work.trace(sys.executable, script, capture="meta")) == expected


def test_a_model_that_another_thread_keeps_changing_gets_no_wrong_name(work):
    body = """
import threading
def change():
    while changing:
        for table in (vars(model), model._modules):
            table.update((f"x{i}", model) for i in range(9000))
            for i in range(9000): del table[f"x{i}"]
changing = True
(thread := threading.Thread(target=change)).start()
for _ in range(30): model("b", "c")
changing = False
thread.join(); model("b", "c")
"""
    found = names(work.trace(sys.executable, with_torch(work, body), capture="meta"))
    assert set(found) <= {"b.c", "?"}
    assert found[-1] == "b.c"


@pytest.mark.parametrize(
    ("unknown", "body", "expected"),
    [
        ("functions", "model('a')", ["?"]),
        ("nodes", "model('a'); torch.run_node(0); f(); model('a')", ["a", "?", "?"]),
        ("modules", "a = vars(model).pop('_modules')['a']; model.forward = a; model()", ["?"]),
    ],
)
def test_an_unknown_pytorch_is_named_and_its_calls_stay_native(work, unknown, body, expected):
    script = with_torch(work, body, *["renamed"] * (unknown == "functions"))
    assert names(work.trace(sys.executable, script, capture="meta")) == expected
    said = f"this release of PyTorch has {unknown} that gemmtrace does not know"
    assert said in work.run("tracer", "show").stdout
    plan = work.pipeline("demote", "keep-native: {where: {module: a}}")
    applied = work.apply(plan, "--", sys.executable, script).stderr
    assert f"gemmtrace: 0 of {len(expected)} GEMM" in applied
    assert "the plan goes by module, and theirs is unknown" in applied
    assert said in applied
