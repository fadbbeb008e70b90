"""A process that answers texts and times itself: with a model of ours, or with the stock encoder.

python predictors.py MODEL
python predictors.py --stock

A line of input is a JSON list of calls, each a list of texts. A line of output has their seconds.
"""

import json
import os
import sys
import time
from collections.abc import Callable

STOCK, BATCH_SIZE = "Xenova/all-MiniLM-L6-v2", 32


def time_each(answer: Callable[[list[str]], object]) -> None:
    for line in sys.stdin:
        seconds = []
        for texts in json.loads(line):
            began = time.perf_counter()
            answer(texts)
            seconds.append(time.perf_counter() - began)
        print(json.dumps(seconds), flush=True)


def stock_encoder() -> Callable[[list[str]], object]:
    """MiniLM as ONNX Runtime's own quantizer leaves it. It only tokenizes and encodes."""
    import numpy as np
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(STOCK, "tokenizer.json"))
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(len(os.sched_getaffinity(0)), 8)
    graph = hf_hub_download(STOCK, "onnx/model_quantized.onnx")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def encode(texts: list[str]) -> None:
        rows = sorted((each.ids for each in tokenizer.encode_batch_fast(texts)), key=len)
        for start in range(0, len(rows), BATCH_SIZE):
            some = rows[start : start + BATCH_SIZE]
            ids = np.array([row + [0] * (len(some[-1]) - len(row)) for row in some])
            mask, types = (ids > 0).astype(np.int64), np.zeros_like(ids)
            session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": types})

    return encode


if __name__ == "__main__":
    if sys.argv[1] == "--stock":
        time_each(stock_encoder())
    else:
        import icsl_jax

        time_each(icsl_jax.load(sys.argv[1]).predict)
