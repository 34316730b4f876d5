"""Runs distilgpt2 on 8 passages of 128 tokens in fp32, and saves every 16th token's logits.

It needs PyTorch and transformers, and downloads the model. It uses a GPU if there is one.
"""

from pydoc_data.topics import topics

import numpy as np
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

NAME = "distilbert/distilgpt2"
device = "cuda" if torch.cuda.is_available() else "cpu"

passages = sorted(topics.values(), key=len)[-8:]  # English prose that comes with Python
texts = [" ".join(passage.split()[:200]) for passage in passages]
tokens = AutoTokenizer.from_pretrained(NAME)(texts, truncation=True, max_length=128)["input_ids"]
model = GPT2LMHeadModel.from_pretrained(NAME, attn_implementation="eager").to(device).eval()
with torch.no_grad():
    logits = model(torch.tensor(tokens, device=device)).logits

np.save("logits.npy", logits[:, 15::16].cpu().numpy())
