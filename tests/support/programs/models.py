"""Runs PyTorch models in many ways, on the device that is its argument.

Each case ends with a product whose k is MARK, by which a trace is cut into cases. It prints each
case's name and what that returned.
"""

import copy
import gc
import hashlib
import json
import os
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import module_hooks
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tracer import region

MARK = 77
device = sys.argv[1]
torch.set_num_threads(1)  # labels, and so the hooks' names, do not reach worker threads


def normal(*shape):
    return torch.randn(*shape).to(device)


def linear():
    return nn.Linear(16, 16).to(device)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = linear(), linear()

    def forward(self, x):
        y = torch.tanh(self.up(x))
        return x + self.down(y @ (y.T @ x) / 64)


class Field(nn.Module):
    def __init__(self, call=lambda block, x: block(x)):
        super().__init__()
        self.embed, self.head = linear(), linear()
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.call = call

    def forward(self, x):
        x = torch.sin(self.embed(x))
        for block in self.blocks:
            x = self.call(block, x)
        return self.head(x)

    def generate(self, x):
        return self.blocks[1].down(self.embed(x))


def digest(*tensors):
    return hashlib.sha1(b"".join(x.detach().cpu().numpy().tobytes() for x in tensors)).hexdigest()


def fit_forces(model):
    """A forward pass, a backward pass and a double backward."""
    x = normal(24, 16).requires_grad_()
    energy = model(x).sum()
    (force,) = torch.autograd.grad(energy, x, create_graph=True)
    force.pow(2).mean().backward()
    return digest(force, *(p.grad for p in model.parameters() if p.grad is not None))


def forces():
    return fit_forces(Field())


def forces_hooked():
    module_hooks.watch(model := Field())
    return fit_forces(model)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = linear()

    def forward(self, x):
        return x + torch.tanh(self.fc(x))


class Potential(nn.Module):
    """A physics-informed network, whose loss is in its own gradient."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = linear(), nn.Linear(16, 1).to(device)
        self.blocks = nn.Sequential(*(Residual() for _ in range(3)))

    def forward(self, x):
        return self.head(self.blocks(torch.sin(10 * self.embed(x))))


def potential():
    return fit_forces(Potential())


def potential_hooked():
    module_hooks.watch(model := Potential())
    return fit_forces(model)


def potential_with_a_label():
    model = Potential()
    model.blocks.forward = region("blocks")(model.blocks.forward)
    fit_forces(model)


def gpt2(watch=lambda model: None):
    """With the layers of distilgpt2, but narrow. TEST_GPT2 may name a real model instead."""
    from transformers import GPT2Config, GPT2LMHeadModel

    if name := os.environ.get("TEST_GPT2"):
        model = GPT2LMHeadModel.from_pretrained(name, attn_implementation="eager")
    else:
        config = GPT2Config(n_layer=6, n_head=2, n_embd=16, attn_implementation="eager")
        model = GPT2LMHeadModel(config)
    watch(model.to(device))
    ids, weights = torch.arange(12, device=device)[None], [*model.parameters()]
    gradients = torch.autograd.grad(model(ids, labels=ids).loss, weights, create_graph=True)
    sum(each.square().sum() for each in gradients).backward()


def gpt2_hooked():
    gpt2(module_hooks.watch)


def encoder():
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True)
    return nn.TransformerEncoder(layer, 2).to(device)


def attend(model):
    model(normal(4, 24, 32)).square().sum().backward()
    return digest(*(p.grad for p in model.parameters()))


def attention():
    return attend(encoder())


def attention_hooked():
    module_hooks.watch(model := encoder())
    return attend(model)


def attention_on_workers():
    torch.set_num_threads(3)
    attend(encoder())
    torch.set_num_threads(1)


def fast_path():
    with torch.no_grad():
        return digest(encoder().eval()(normal(4, 24, 32)))


def train(model):
    model(normal(24, 16)).sum().backward()


def plain():
    train(Field())


def reentrant_checkpoints():
    train(Field(lambda block, x: checkpoint(block, x, use_reentrant=True)))


def checkpoints():
    train(Field(lambda block, x: checkpoint(block, x, use_reentrant=False)))


def checkpoint_of_a_function():
    def call(block, x):
        return checkpoint(lambda x: block.up(x @ x[:16]), x, use_reentrant=False)

    train(Field(call))


def methods():
    model = Field()
    model.forward(normal(24, 16))
    model.generate(normal(24, 16))


def part_of_a_model():
    Field().blocks[0](normal(24, 16))


def shared_module():
    model = Field()
    model.blocks[1].up = model.blocks[0].up
    train(model)


def unregistered_module():
    model, stray = nn.Sequential(Block()), nn.Sequential(linear())
    vars(model[0])["up"] = stray
    train(model)


def student_and_teacher():
    student, teacher = nn.Sequential(linear(), linear()), Block()
    y = student(normal(24, 16))
    with torch.no_grad():
        target = teacher(y)
    ((y - target) @ normal(16, 16)).sum().backward()


def gradient_inside_a_module():
    class Forces(nn.Module):
        def forward(self, x):
            return torch.autograd.grad(self.energy(x).tanh().sum(), x, create_graph=True)[0]

    inner = Forces()
    inner.energy = linear()
    nn.Sequential(inner)(normal(24, 16).requires_grad_()).sum().backward()


def changed_model():
    model, x = nn.Sequential(linear(), nn.ReLU()), normal(24, 16)
    model(x)
    model[0], model[1] = model[1], model[0]
    model(x)
    del model[0]
    model(x)


def models_at_one_address():
    for i in range(10, 40):
        model = nn.Sequential()
        model.add_module(f"task{i}", linear())
        model(normal(24, 16))
        del model


def wrappers():
    from torch.testing._internal.distributed.fake_pg import FakeStore

    model = Field()
    train(nn.DataParallel(model, [0] if device == "cuda" else None))
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    wrapped = nn.parallel.DistributedDataParallel(copy.deepcopy(model))
    with wrapped.no_sync():  # this group opens no socket, and cannot sum gradients
        train(wrapped)
    torch.distributed.destroy_process_group()


def threads():
    """Each thread's layer has its own width. A graph is made in one thread and run in another."""
    model = nn.ModuleDict({f"w{n}": nn.Linear(16, n) for n in (5, 6, 7)}).to(device)
    together = threading.Barrier(3)

    class Router(nn.Module):
        def forward(self, name):
            together.wait()
            return sum(self.experts[name](normal(24, 16)).sum() for _ in range(100))

    router = Router()
    router.experts = model
    with ThreadPoolExecutor(3) as pool:
        sum(pool.map(router, model)).backward()


def leaves_no_mark():
    train(model := nn.Sequential(linear()))
    alive = weakref.ref(model[0])
    pickled = pickle.dumps(model.to("meta")).hex()  # a real tensor's pickle holds its address
    gc.disable()
    del model
    return [pickled, alive() is None]


for name in sys.argv[2:]:
    torch.manual_seed(0)
    print(json.dumps([name, globals()[name]()]))
    normal(2, MARK) @ normal(MARK, 2)
