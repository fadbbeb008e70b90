"""Write the package's sample of the corpus: python experiments/corpus/write_sample.py [SOURCES]"""

import sys
from pathlib import Path
from random import Random

from icsl_jax.config.keys import PretrainingSettings
from icsl_jax.data import background
from icsl_jax.data.loading import read_label_sets
from icsl_jax.system import atomic

LINES, LONGEST = 2_000, 70

if __name__ == "__main__":
    rng, sets = Random(0), read_label_sets("".join(sys.argv[1:]) or str(Path(__file__).parent))
    lines = (
        each.filled(line, rng, PretrainingSettings()).text
        for each in sets
        for line in each.lines
        if line.slots
    )
    short = sorted({text for text in lines if len(text) <= LONGEST})
    path = Path(background.__file__).with_name("with_values.txt")
    atomic.write_text(path, "".join(f"{text}\n" for text in sorted(rng.sample(short, LINES))))
