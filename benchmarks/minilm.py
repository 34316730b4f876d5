"""Embeds batches of passages with all-MiniLM-L6-v2 in fp32, on a GPU if there is one.

    python benchmarks/minilm.py OUT.npy BATCH... [--random]

--random needs no download: it takes the same architecture, with seeded weights and tokens.
"""

import argparse
from pydoc_data.topics import topics

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SIZES = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
TOKENS = 128
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def load(random):
    """The model, and a stream of tokens to cut passages from."""
    torch.manual_seed(0)
    if random:
        model = BertModel(BertConfig(**SIZES, num_attention_heads=12))
        tokens = torch.randint(model.config.vocab_size, (1 << 17,))
    else:
        model = AutoModel.from_pretrained(NAME)
        text = " ".join(topics.values())  # English prose that comes with Python
        tokens = torch.tensor(AutoTokenizer.from_pretrained(NAME)(text, verbose=False).input_ids)
    return model.to(DEVICE).eval(), tokens.to(DEVICE)


def passages(tokens, first, count):
    positions = torch.arange(first * TOKENS, (first + count) * TOKENS, device=DEVICE)
    return tokens[positions % len(tokens)].view(count, TOKENS)


@torch.no_grad()
def embed(model, batch):
    return torch.nn.functional.normalize(model(batch).last_hidden_state.mean(1)).cpu()


def serve(model, tokens, batches):
    """It takes passages from the end of the stream, as tuning takes those at its start."""
    embeddings, first = [], 0
    for count in batches:
        first -= count
        embeddings.append(embed(model, passages(tokens, first, count)))
    return torch.cat(embeddings).numpy()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("output")
    parser.add_argument("batches", type=int, nargs="+")
    parser.add_argument("--random", action="store_true")
    options = parser.parse_args()
    model, tokens = load(options.random)
    np.save(options.output, serve(model, tokens, options.batches))


if __name__ == "__main__":
    main()
