"""The strongest peer: plain PyTorch on our packed batches, with the whole step in a CUDA graph.

Like ours, it has one product for queries, keys and values, and only the word embeddings that the
data uses. Its weights are random. On a CPU it runs the same step with no graph.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import cross_entropy, gelu, scaled_dot_product_attention

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DROPOUT, NO_LABEL = 0.1, -1
Batch = dict[str, torch.Tensor]


class Block(nn.Module):
    def __init__(self, hidden: int, wide: int, heads: int) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(DROPOUT)
        self.qkv, self.mix = nn.Linear(hidden, 3 * hidden), nn.Linear(hidden, hidden)
        self.expand, self.contract = nn.Linear(hidden, wide), nn.Linear(wide, hidden)
        self.attention_norm, self.output_norm = nn.LayerNorm(hidden), nn.LayerNorm(hidden)

    def forward(self, states: torch.Tensor, may_attend: torch.Tensor) -> torch.Tensor:
        parts = self.qkv(states).unflatten(-1, (3 * self.heads, -1)).transpose(1, 2).chunk(3, 1)
        context = scaled_dot_product_attention(*parts, attn_mask=may_attend, dropout_p=DROPOUT)
        change = self.mix(context.transpose(1, 2).flatten(2))
        states = self.attention_norm(states + self.dropout(change))
        return self.output_norm(states + self.dropout(self.contract(gelu(self.expand(states)))))


class PackedBert(nn.Module):
    def __init__(self, size: dict[str, int], batches: Batch) -> None:
        super().__init__()
        hidden = size["hidden_size"]
        words, intents, tags = (int(batches[name].max()) + 1 for name in ("ids", "intents", "tags"))
        self.words = nn.Embedding(words, hidden)
        self.positions = nn.Embedding(size["max_position_embeddings"], hidden)
        self.norm, self.dropout = nn.LayerNorm(hidden), nn.Dropout(DROPOUT)
        self.blocks = nn.ModuleList(
            Block(hidden, size["intermediate_size"], size["num_attention_heads"])
            for _ in range(size["num_hidden_layers"])
        )
        self.pooler = nn.Linear(hidden, hidden)
        self.intent_head, self.slot_head = nn.Linear(hidden, intents), nn.Linear(hidden, tags)

    def forward(self, batch: Batch) -> torch.Tensor:
        together = batch["segments"].unsqueeze(2) == batch["segments"].unsqueeze(1)
        embedded = self.words(batch["ids"]) + self.positions(together.tril(-1).sum(2))
        states = self.dropout(self.norm(embedded))
        for block in self.blocks:
            states = block(states, together.unsqueeze(1))
        firsts = states.take_along_dim(batch["starts"].unsqueeze(2), 1)
        logits = {
            "intents": self.intent_head(self.dropout(self.pooler(firsts).tanh())),
            "tags": self.slot_head(self.dropout(states)),
        }
        return sum(
            cross_entropy(each.flatten(0, 1), batch[name].flatten(), ignore_index=NO_LABEL)
            for name, each in logits.items()
        )


def captured(step: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    """As PyTorch's notes on CUDA graphs ask: a few steps on another stream come first."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        loss = step()

    def replay() -> torch.Tensor:
        graph.replay()
        return loss

    return replay


def train(options: argparse.Namespace) -> None:
    batches = {name: array.long().to(DEVICE) for name, array in load_file(options.batches).items()}
    batches["ids"] = batches["ids"].unique(return_inverse=True)[1]
    model = PackedBert(json.loads((options.encoder / "config.json").read_text()), batches)
    optimizer = torch.optim.AdamW(
        model.to(DEVICE).parameters(), 5e-5, fused=True, capturable=DEVICE == "cuda"
    )
    for block in model.blocks if options.compile else ():
        block.compile()
    # A graph always reads the same memory, so each batch is copied into this one, in one piece.
    rows = torch.cat(list(batches.values()), 2)
    present = rows[0].clone()
    batch = dict(
        zip(batches, present.split([each.size(2) for each in batches.values()], 1), strict=True)
    )

    def step() -> torch.Tensor:
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast(DEVICE, torch.bfloat16, options.bfloat16, cache_enabled=False):
            loss = model(batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    run = captured(step) if DEVICE == "cuda" else step
    pieces, padded = (batches["segments"] > 0).sum((1, 2)).tolist(), batch["ids"].numel()
    with options.log.open("w") as log:
        while True:
            for each in rows:
                present.copy_(each)
                loss = run()
            shared = {"padded": padded, "last_loss": loss.item()}
            log.writelines(json.dumps({"pieces": count} | shared) + "\n" for count in pieces)
            log.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("encoder", "batches", "log"):
        parser.add_argument(name, type=Path)
    for switch in ("--needs-gpu", "--bfloat16", "--compile"):
        parser.add_argument(switch, action="store_true")
    arguments = parser.parse_args()
    if arguments.needs_gpu and DEVICE != "cuda":
        raise SystemExit("This PyTorch sees no GPU. Give --peer-python.")
    train(arguments)
