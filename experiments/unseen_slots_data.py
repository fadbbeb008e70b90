"""Write the data of unseen_slots.toml: for each of SNIPS's domains, the other six as train."""

from dataclasses import replace
from pathlib import Path

import icsl_jax
from icsl_jax.data.record import slots_in
from icsl_jax.system import atomic

FOLDER = Path("runs/unseen_slots_data")

if __name__ == "__main__":
    lines = [each for each in icsl_jax.read("snips") if each.split == "train"]
    types = {
        domain: sorted({slot.label for slot in slots_in(u for u in lines if u.intent == domain)})
        for domain in {each.intent for each in lines}
    }
    lines = [replace(each, extra={"slot_types": types[each.intent]}) for each in lines]
    atomic.write_json(FOLDER / "labels.json", {"slots": sorted(set().union(*types.values()))})
    for domain in types:
        for split in ("train", "test"):
            part = (u.to_dict() for u in lines if (u.intent == domain) == (split == "test"))
            atomic.write_json_lines(FOLDER / domain / f"{split}.jsonl", part)
