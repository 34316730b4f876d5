"""An attention block in PyTorch on CUDA: forward and backward in fp32, then fp16 and bf16 heads."""

import torch
from torch.cuda import nvtx

BATCH, TOKENS, HEADS, WIDTH = 2, 24, 2, 48

torch.manual_seed(0)
project = torch.nn.Linear(WIDTH, 3 * WIDTH).cuda()
merge = torch.nn.Linear(WIDTH, WIDTH, bias=False).cuda()
x = torch.randn(BATCH, TOKENS, WIDTH).cuda()
head = torch.randn(WIDTH, 16).cuda()

with nvtx.range("attention"):
    q, k, v = project(x).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    scores = q @ k.mT
    mixed = torch.softmax(scores / q.shape[-1] ** 0.5, -1) @ v
    y = merge(mixed.transpose(1, 2).reshape(x.shape))
y.square().sum().backward()

for dtype in (torch.float16, torch.bfloat16):
    with nvtx.range("head"):
        print(dtype, (y.detach().to(dtype) @ head.to(dtype)).float().norm().item())
