"""Turning the kept epoch into a model folder, which is calibrated and known to score as it did."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from icsl_jax.errors import UserError
from icsl_jax.inference.batching import Forwarded, chunks, forward_chunks
from icsl_jax.inference.calibrating import fit_confidences
from icsl_jax.inference.custom_code import with_scope
from icsl_jax.inference.embedding import Embedder
from icsl_jax.inference.jax_runner import JaxRunner, load_network
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.evaluation import Scored, score_results
from icsl_jax.metrics.scores import Scores
from icsl_jax.model.adapter.files import write_adapter
from icsl_jax.model.adapter.weights import PREFIX
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.spec import ModelSpec, Params
from icsl_jax.rejection.fitting import fit_on_train
from icsl_jax.rejection.scope import CustomScope
from icsl_jax.storage import model_folder
from icsl_jax.storage.model_folder import DESCRIPTION, TRAINED_LINES, WEIGHTS
from icsl_jax.storage.prepared import write_prepared
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder
from icsl_jax.storage.trained_lines import TrainedLines, record_lines
from icsl_jax.system import atomic
from icsl_jax.system.atomic import contents
from icsl_jax.system.checksums import write_tensors
from icsl_jax.training.parallel import on_accelerator
from icsl_jax.training.setup import TrainSetup


class KeptEpoch(NamedTuple):
    number: int
    params: Params
    scores: Scores | None
    """On dev, as they were logged."""
    dev: Forwarded = ()
    """The outputs that those scores came from, unless another process logged them."""


def save_model(
    setup: TrainSetup, epoch: KeptEpoch, kept_files: tuple[str, ...] = ()
) -> tuple[Predictor, Scored]:
    """The model as its files load, and its dev results. It appears only if they are as logged.

    The `kept_files` stay as they are, with any edits.
    """
    config, clock = setup.config, setup.config.clock
    with clock.phase("scoring"):
        setup.checked.again(epoch.params)
    with (
        clock.phase("saving"),
        atomic.replacing(config.folder.model) as scratch,
        ThreadPoolExecutor(1) as background,
    ):
        params = setup.saved_params(epoch.params)
        if config.method and setup.spec.custom:
            config.method.write_copy(scratch, setup.shipped)
            write_prepared(scratch, setup.recipe)
        model_folder.write_description(scratch, setup.spec, config.settings)
        model_folder.write_tokenizer(scratch, setup.spec)
        if lines := record_lines(setup.lines, setup.earlier):
            write_tensors(scratch / TRAINED_LINES, lines)
        (scratch / WEIGHTS).touch()  # The rest can then be read while the disk is busy with these.
        written = background.submit(model_folder.write_weights, scratch, params)
        with clock.phase("scoring"):
            # The only code in this folder is the method file that the run is already running.
            loaded, network, shapes = load_network(scratch, model_folder.read_spec(scratch), True)
            runner = rough = JaxRunner(
                network, model_folder.checked_params(scratch, params, shapes)
            )
            if _gains_from_bfloat16(setup):
                rough = JaxRunner(replace(network, bfloat16=True), params)
            dev = epoch.dev
            if not _gives_the_same(runner, dev):
                dev = forward_chunks(chunks(config.splits.dev, setup.spec, runner), runner)
            spec = _with_rejection(setup, rough)
            results = list(Predictor(spec, runner).results(dev))
            share = setup.settings.data.out_of_scope_share
            fitted = fit_confidences(spec, results, share)
            spec = replace(spec, calibration=fitted if share else replace(fitted, threshold=0.0))
        written.result()
        with clock.phase("scoring"):
            model_folder.write_description(scratch, spec, config.settings)
            stored = model_folder.read_spec(scratch)
            stored = replace(stored, aligner=loaded.aligner)
            if stored.custom:  # The copy's keys name files in a folder that is about to move.
                stored = replace(stored, aligner=setup.spec.aligner, decoder=setup.spec.decoder)
                runner = JaxRunner(setup.model, params)
            predictor = Predictor(with_scope(stored, setup.recipe), runner)
            scored = score_results(predictor, results)
        if epoch.scores:
            _check_repeats(scored[0], epoch.scores, epoch.number, config.folder.path)
        _save_adapter(setup, epoch.params)
        _prepare_replacing(config.folder, scratch, kept_files)
        TrainedLines.of_model(setup.earlier).followed_by(setup.lines).write(config.folder)
    return predictor, scored


def _with_rejection(setup: TrainSetup, runner: JaxRunner) -> ModelSpec:
    spec = with_scope(setup.spec, setup.recipe)
    custom = spec.scope if isinstance(spec.scope, CustomScope) else None
    reader, train = Embedder(spec, lambda: runner).reader, setup.config.splits.train
    scope, fitted = fit_on_train(spec.calibration, reader, train, setup.further_examples, custom)
    return replace(spec, scope=scope, calibration=fitted)


def _save_adapter(setup: TrainSetup, trained: Params) -> None:
    """If a part has trained one."""
    if names := [name for name in setup.fns.unsaved if name.startswith(PREFIX)]:
        params, folder = setup.fns.without_state(trained), setup.config.folder
        adapter = {name: params[name] for name in names}
        folder.manifest.check([folder.adapter], ANOTHER_WORKDIR)
        folder.manifest.record({folder.adapter: None})
        with atomic.replacing(folder.adapter) as scratch:
            write_adapter(scratch, adapter, find_encoder(setup.settings.model.encoder))


def _gains_from_bfloat16(setup: TrainSetup) -> bool:
    """A GPU, or a narrow encoder, would take longer to compile another program than it saved."""
    is_wide = setup.spec.network.architecture.is_wide
    return setup.fns.model.bfloat16 and is_wide and not on_accelerator()


def _gives_the_same(runner: JaxRunner, dev: Forwarded) -> bool:
    """Whether it repeats dev's first batch, which spares running the others again."""
    if not dev:
        return False
    chunk, outputs = dev[0]
    again = list(runner(islice(chunk.packed.batches(), 1)))
    pairs = zip(jax.tree.leaves(again), jax.tree.leaves(outputs[:1]), strict=True)
    return bool(again) and all(np.allclose(*pair, rtol=1e-4, atol=1e-4) for pair in pairs)


def _check_repeats(scores: Scores, logged: Scores, epoch: int, run: Path) -> None:
    """By the losses, which no change to the decoder can move."""
    for name in ("intent_loss", "slot_loss"):
        now, then = scores[name] or 0, logged[name] or 0
        if not math.isclose(now, then, rel_tol=1e-3, abs_tol=1e-4):
            raise UserError(
                f"The saved model does not repeat the dev scores of epoch {epoch}: {name} was "
                f"{then:.4f}, and is now {now:.4f}. It was not kept. Either the code has "
                "changed since that epoch, or the network depends on something that is not "
                f"among its parameters. Mend that, and delete {run} to train again."
            )


def _prepare_replacing(run: RunFolder, scratch: Path, kept_files: tuple[str, ...]) -> None:
    """Refuse to replace a user's file, list ours, and carry over those that stay."""
    model, manifest = run.model, run.manifest
    staying = contents(model).intersection(kept_files)
    replaced = [model / name for name in contents(model) - staying]
    manifest.check(replaced, ANOTHER_WORKDIR)
    manifest.back_up(replaced)
    manifest.record(
        {
            model / name: (scratch / name).read_bytes() if name == DESCRIPTION else None
            for name in contents(scratch) - staying
        }
    )
    for name in staying:
        (scratch / name).write_bytes((model / name).read_bytes())
