"""The peer: joint BERT on `transformers` and PyTorch. It uses nothing of icsl_jax.

Tuned, it sorts by length in windows of 20 batches, and uses SDPA, fused AdamW and autocast.
`--usual` is the common recipe instead: shuffled batches padded to 50, in float32. It trains without
end, unless `--epochs` asks for a whole run with the pooling, rates and loss of configs/atis.py.
"""

import argparse
import itertools
import json
import math
import random
from pathlib import Path

import torch
from predictors import time_each
from torch.nn.functional import cross_entropy
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

WINDOW = 20
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class JointBert(torch.nn.Module):
    def __init__(self, encoder: str, intents: int, tags: int, pools_mean: bool = False) -> None:
        super().__init__()
        self.pools_mean = pools_mean
        self.bert = AutoModel.from_pretrained(encoder, attn_implementation="sdpa")
        self.dropout = torch.nn.Dropout(0.1)
        self.intent_head = torch.nn.Linear(self.bert.config.hidden_size, intents)
        self.slot_head = torch.nn.Linear(self.bert.config.hidden_size, tags)

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.bert(ids, attention_mask=mask)
        states, pooled = output.last_hidden_state, output.pooler_output
        if self.pools_mean:
            pooled = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return self.intent_head(self.dropout(pooled)), self.slot_head(self.dropout(states))


def padded(rows: list[list[int]], width: int, filler: int) -> torch.Tensor:
    return torch.tensor([(row + [filler] * width)[:width] for row in rows]).to(
        DEVICE, non_blocking=True
    )


def first_pieces(word_ids: list[int | None]) -> list[int]:
    pairs = enumerate(itertools.pairwise([None, *word_ids]))
    return [piece for piece, (before, word) in pairs if word is not None and word != before]


def read_split(folder: Path) -> list[list[list[str]]]:
    files = ("seq.in", "seq.out", "label")
    return [
        [line.split() for line in (folder / name).read_text("utf-8").splitlines()] for name in files
    ]


def number(lines: list[list[str]]) -> dict[str, int]:
    return {
        label: index
        for index, label in enumerate(sorted({label for line in lines for label in line}))
    }


def train(options: argparse.Namespace) -> None:
    words, tags, intents = read_split(options.data / "train")
    tag_ids, intent_ids = number(tags), number(intents)
    tokenizer = AutoTokenizer.from_pretrained(options.encoder)

    def examples_of(words: list, tags: list, intents: list) -> list[tuple[list, list, int]]:
        """A label that train lacks gets -1, which no prediction equals."""
        encoded, examples = tokenizer(words, is_split_into_words=True), []
        for index, ids in enumerate(encoded["input_ids"]):
            targets, word_ids = [-100] * len(ids), encoded.word_ids(index)
            for piece in first_pieces(word_ids):
                targets[piece] = tag_ids.get(tags[index][word_ids[piece]], -1)
            examples.append((ids, targets, intent_ids.get(intents[index][0], -1)))
        return examples

    examples = examples_of(words, tags, intents)
    dev = examples_of(*read_split(options.data / "dev")) if options.score_dev else []

    is_whole = bool(options.epochs)
    model = JointBert(options.encoder, len(intent_ids), len(tag_ids), is_whole).to(DEVICE).train()
    heads = [*model.intent_head.parameters(), *model.slot_head.parameters()]
    groups = [
        {"params": model.bert.parameters()},
        {"params": heads, "lr": options.rate * options.head_rate_factor},
    ]
    optimizer = torch.optim.AdamW(groups, options.rate, fused=not options.usual)
    steps = options.epochs * math.ceil(len(examples) / options.batch_size)
    schedule = is_whole and get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    forward = torch.compile(model, dynamic=True) if options.compile else model
    rng, size, waiting = random.Random(0), options.batch_size, None
    with options.log.open("w", buffering=1) as log:
        for _ in range(options.epochs) if is_whole else itertools.count():
            rng.shuffle(examples)
            for at in () if options.usual else range(0, len(examples), WINDOW * size):
                window = slice(at, at + WINDOW * size)
                examples[window] = sorted(examples[window], key=lambda example: len(example[0]))
            batches = [examples[at : at + size] for at in range(0, len(examples), size)]
            rng.shuffle(batches)
            for batch in batches:
                ids, targets, intent = (list(column) for column in zip(*batch, strict=True))
                width = 50 if options.usual else max(map(len, ids))
                inputs = padded(ids, width, 0)
                with torch.autocast(DEVICE, torch.bfloat16, enabled=options.bfloat16):
                    intent_logits, slot_logits = forward(inputs, inputs > 0)
                    loss = cross_entropy(
                        intent_logits, torch.tensor(intent).to(DEVICE, non_blocking=True)
                    )
                    loss = loss + (3 if is_whole else 1) * cross_entropy(
                        slot_logits.flatten(0, 1), padded(targets, width, -100).flatten()
                    )
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                if schedule:
                    schedule.step()
                record = {
                    "pieces": sum(min(len(row), width) for row in ids),
                    "padded": len(batch) * width,
                }
                # A GPU's loss is read one step late, so that reading it does not stall the queue.
                finished, waiting = (
                    (waiting if DEVICE == "cuda" else (record, loss)),
                    (record, loss),
                )
                if finished:
                    print(json.dumps(finished[0] | {"loss": finished[1].item()}), file=log)
            if dev:
                accuracy = sentence_accuracy(model.eval(), dev)
                print(json.dumps({"dev": {"sentence_accuracy": accuracy}}), file=log)
                model.train()
    sentence_accuracy(model.eval(), examples_of(*read_split(options.data / "test")))
    torch.save(model.state_dict(), options.log.with_suffix(".pt"))


@torch.inference_mode()
def sentence_accuracy(model: JointBert, examples: list[tuple[list, list, int]]) -> float:
    right = 0
    for start in range(0, len(examples), 64):
        ids, targets, intents = zip(*examples[start : start + 64], strict=True)
        width = max(map(len, ids))
        inputs, tags = padded(ids, width, 0), padded(targets, width, -100)
        intent, slots = (logits.argmax(-1) for logits in model(inputs, inputs > 0))
        has_slots = ((slots == tags) | (tags == -100)).all(-1)
        right += (has_slots & (intent == torch.tensor(intents).to(DEVICE))).sum().item()
    return right / len(examples)


@torch.inference_mode()
def predict(options: argparse.Namespace) -> None:
    _, tags, intents = read_split(options.data / "train")
    tag_names, intent_names = list(number(tags)), list(number(intents))
    lines = options.input.read_text("utf-8").splitlines()
    encoded = AutoTokenizer.from_pretrained(options.encoder)(
        [line.split() for line in lines], is_split_into_words=True
    )
    ids = encoded["input_ids"]
    model = JointBert(options.encoder, len(intent_names), len(tag_names)).to(DEVICE).eval()
    order, records = sorted(range(len(ids)), key=lambda index: len(ids[index])), {}
    # One autocast around the loop, so that each weight is cast once.
    with torch.autocast(DEVICE, torch.bfloat16, enabled=options.bfloat16):
        for start in range(0, len(order), options.batch_size):
            batch = order[start : start + options.batch_size]
            inputs = padded([ids[index] for index in batch], len(ids[batch[-1]]), 0)
            best = (logits.argmax(-1).tolist() for logits in model(inputs, inputs > 0))
            for index, intent, slots in zip(batch, *best, strict=True):
                found = [tag_names[slots[piece]] for piece in first_pieces(encoded.word_ids(index))]
                records[index] = {
                    "text": lines[index],
                    "intent": intent_names[intent],
                    "tags": found,
                }
    for index in range(len(lines)):
        print(json.dumps(records[index]))


@torch.inference_mode()
def one_by_one(options: argparse.Namespace) -> None:
    _, tags, intents = read_split(options.data / "train")
    tag_names, intent_names = list(number(tags)), list(number(intents))
    tokenizer = AutoTokenizer.from_pretrained(options.encoder)
    model = JointBert(options.encoder, len(intent_names), len(tag_names)).eval()

    def answer(text: str) -> object:
        encoded = tokenizer(text.split(), is_split_into_words=True)
        logits = model(torch.tensor([encoded["input_ids"]]), None)
        intent, slots = (each[0].argmax(-1).tolist() for each in logits)
        found = [tag_names[slots[piece]] for piece in first_pieces(encoded.word_ids())]
        return {"text": text, "intent": intent_names[intent], "tags": found}

    time_each(lambda texts: [answer(text) for text in texts])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoder")
    parser.add_argument("data", type=Path)
    parser.add_argument("--log", type=Path, help="train, and write a line here for each step")
    parser.add_argument("--input", type=Path, help="predict for each line of this file")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--rate", type=float, default=5e-5)
    parser.add_argument("--head-rate-factor", type=float, default=1.0)
    parser.add_argument("--epochs", type=int, default=0)
    for switch in (
        "--needs-gpu",
        "--score-dev",
        "--bfloat16",
        "--usual",
        "--compile",
        "--one-by-one",
    ):
        parser.add_argument(switch, action="store_true")
    arguments = parser.parse_args()
    if arguments.needs_gpu and DEVICE != "cuda":
        raise SystemExit("This PyTorch sees no GPU. Give --peer-python.")
    (one_by_one if arguments.one_by_one else predict if arguments.input else train)(arguments)
