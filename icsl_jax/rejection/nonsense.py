"""Telling `asd` from `hi`, which a distance cannot: both lie near the shortest examples."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from icsl_jax.rejection.scope import SURE_ODDS, MeanStates, Scope

_UNTOUCHED_OF_TRAIN = 0.98
_INTERCEPT = 10
"""As an input, a large constant leaves the bias nearly free of the penalty."""


def fit_nonsense(
    scope: Scope, nonsense: MeanStates, train: MeanStates, meaningful: MeanStates, far: float
) -> Scope:
    """`scope` with a logistic regression, which gives nonsense the distance `far`."""
    states = np.vstack([nonsense, train, meaningful])[:, :-1]
    signs = np.where(np.arange(len(states)) < len(nonsense), 1, -1)
    centre, scale = states.mean(0), max(float(np.sqrt(states.var(0).mean())), 1e-6)
    inputs = np.column_stack([(states - centre) / scale, np.full(len(states), _INTERCEPT)])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # NumPy's and SciPy's BLAS threads would spin on each other's cores, so `@` is not used.
        against = -signs * np.vecdot(inputs, weights)
        total = np.logaddexp(0, against).sum() + weights @ weights / 2
        return total, weights - np.einsum("n,nd->d", signs * expit(against), inputs)

    found = minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
    weights = found[:-1] / scale
    # Where the encoder cannot tell train from nonsense, train comes first.
    highest = np.quantile(train[:, :-1] @ weights, _UNTOUCHED_OF_TRAIN, method="higher")
    bias = min(_INTERCEPT * found[-1] - centre @ weights, -SURE_ODDS - highest)
    return replace(scope, nonsense=np.array([*weights, bias, far], np.float32))
