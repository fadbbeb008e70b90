"""`icsl serve`."""

import argparse
import os

from icsl_jax.errors import require_extra
from icsl_jax.inference.loading import load

TOKEN_VARIABLE = "ICSL_TOKEN"


def run(options: argparse.Namespace) -> None:
    require_extra("serve", "fastapi", "uvicorn")
    from icsl_jax.serve.server import listen, serve

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    with listen(options.host, options.port, has_token=token is not None) as listener:
        predictor = load(
            options.model,
            precision=options.precision,
            batch_size=options.batch_size,
            trust_code=options.trust_code,
            threshold=options.threshold,
        )
        serve(predictor, listener, token, options.log_texts)
