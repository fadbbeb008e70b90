"""SetFit (Tunstall et al. 2022) with its paper's 20 rounds of pairs. It uses nothing of icsl_jax.

python setfit_peer.py ENCODER DATA RESULT
"""

import json
import sys
from pathlib import Path

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments


def read(path: Path) -> Dataset:
    records = map(json.loads, path.read_text("utf-8").splitlines())
    return Dataset.from_list([{"text": each["text"], "label": each["intent"]} for each in records])


if __name__ == "__main__":
    encoder, data, result = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    folder = str(result.parent / "model")
    options = TrainingArguments(folder, num_iterations=20, save_strategy="no", report_to="none")
    trainer = Trainer(SetFitModel.from_pretrained(encoder), options, read(data / "train.jsonl"))
    trainer.train()
    trainer.model.save_pretrained(folder)
    accuracy = (
        trainer.model.predict((test := read(data / "test.jsonl"))["text"][:]) == test["label"][:]
    )
    result.write_text(json.dumps({"intent_accuracy": float(accuracy.mean())}))
