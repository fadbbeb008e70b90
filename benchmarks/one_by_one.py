"""Answering one utterance at a time. A line of input is a JSON list of texts, and of output times.

python one_by_one.py MODEL
"""

import json
import sys
import time
from collections.abc import Callable


def time_each(answer: Callable[[str], object]) -> None:
    for line in sys.stdin:
        seconds = []
        for text in json.loads(line):
            began = time.perf_counter()
            answer(text)
            seconds.append(time.perf_counter() - began)
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    import icsl_jax

    model = icsl_jax.load(sys.argv[1])
    time_each(lambda text: model.predict(text).to_dict())
