"""Runs distilgpt2 on one sentence, and saves its probabilities for the next word."""

import numpy as np
import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")
tokens = torch.tensor([[464, 2068, 7586, 21831, 18045, 625, 262, 16931]])  # The quick brown fox...
with torch.no_grad():
    logits = model(tokens).logits

np.save("probabilities.npy", logits[0, -1].softmax(-1).numpy())
