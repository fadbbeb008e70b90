"""Everything that a run's steps are made from, prepared once."""

import logging
import math
from dataclasses import dataclass, fields, replace

import jax
import numpy as np

from icsl_jax.batch import NO_LABEL, Batch
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.examples import Examples, labelled_examples
from icsl_jax.data.layout import Layout, assemble
from icsl_jax.data.plan import Indices, Plan, make_plan
from icsl_jax.data.splits import Splits
from icsl_jax.data.swapping import with_swapped_copies
from icsl_jax.data.words import choose_splitting
from icsl_jax.errors import UserError
from icsl_jax.inference.saved_model import ModelSpec
from icsl_jax.labels import Labels
from icsl_jax.model.dense import uses_bfloat16
from icsl_jax.model.joint import JointModel, Params, make_model
from icsl_jax.settings import Settings
from icsl_jax.training import devices, hosts
from icsl_jax.training.clock import Clock
from icsl_jax.training.loss import Counts
from icsl_jax.training.optimizer import rates_at
from icsl_jax.training.origin import Origin
from icsl_jax.training.step import Controls
from icsl_jax.training.tag_parts import TagParts, number_parts
from icsl_jax.training.teacher import Teacher
from icsl_jax.training.used_rows import UsedRows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    settings: Settings
    spec: ModelSpec
    model: JointModel
    """The model as it is trained, with only the used rows of the vocabulary."""
    used_rows: UsedRows
    examples: Examples
    plan: Plan
    tag_parts: TagParts | None

    @property
    def steps_per_epoch(self) -> int:
        """An epoch is as long as train itself, however many swapped copies it draws from."""
        return math.ceil(len(self.plan.dealt) / (1 + self.settings.train.swapped_copies))

    @property
    def steps(self) -> int:
        train = self.settings.train
        all_epochs = train.epochs * self.steps_per_epoch
        return min(all_epochs, train.max_steps or all_epochs)

    def epoch_of(self, step: int) -> int:
        """Steps and epochs count from 1."""
        return (step - 1) // self.steps_per_epoch + 1

    def inputs(self, step: int, chosen: Indices) -> tuple[Batch, Controls]:
        """The arguments of one step. Only this host's rows are built."""
        train, examples = self.settings.train, self.examples
        layout, count = self.plan.layout(chosen), jax.process_count()
        share = Layout(layout.rows[jax.process_index() :: count], layout.width)
        batch = assemble(
            examples, chosen.tolist(), share, self.plan.rows // count, self.plan.per_row
        )
        counts = Counts(
            int((examples.intents[chosen] != NO_LABEL).sum()),
            int(examples.tag_counts[chosen].sum()),
        )
        seed, rates = np.uint32(self.settings.seed), rates_at(step, self.steps, train)
        controls = Controls(seed, step, rates, counts, train.slot_loss_weight, self.tag_parts)
        return devices.spread(batch, train.accumulation), controls


def prepare(settings: Settings, splits: Splits, origin: Origin, clock: Clock) -> tuple[Job, Params]:
    """The job, and the parameters that it starts from."""
    train, architecture = settings.train, origin.architecture
    if jax.device_count() != jax.process_count() * jax.local_device_count():
        raise UserError(
            "The hosts have different numbers of devices. Give each the same, with "
            "CUDA_VISIBLE_DEVICES."
        )
    teacher = Teacher(settings) if settings.distil.teacher else None
    with clock.phase("preparing"):
        spec = _spec(settings, splits, origin, teacher)
        utterances = list(with_swapped_copies(splits.train, train.swapped_copies))
        if teacher:
            share = teacher.examples(hosts.own_share(teacher.lessons(utterances)), spec)
        else:
            share = labelled_examples(hosts.own_share(utterances), spec.aligner, spec.labels)
        examples = Examples(
            *jax.tree.map(hosts.concatenate, [getattr(share, f.name) for f in fields(share)])
        )
        plan = make_plan(
            examples.lengths,
            train.batch_size,
            train.batching,
            jax.device_count() * train.accumulation,
        )

    params = origin.params(spec)
    used_rows = UsedRows.of(examples, params)
    model = make_model(
        replace(spec, architecture=replace(architecture, vocab_size=len(used_rows.ids))),
        dropout=settings.model.dropout,
        bfloat16=uses_bfloat16(train.precision),
        remat=train.remat,
    )
    tag_parts = number_parts(spec.labels.tags) if train.share_tag_parts else None
    job = Job(settings, spec, model, used_rows, used_rows.renumber(examples), plan, tag_parts)
    return job, used_rows.shrink(params)


def _spec(settings: Settings, splits: Splits, origin: Origin, teacher: Teacher | None) -> ModelSpec:
    data, model = settings.data, settings.model
    max_length = min(data.max_length, origin.architecture.max_position_embeddings)
    if max_length < data.max_length:
        logger.info(
            "The encoder reads %d pieces at a time, so longer utterances are read in windows of "
            "that size.",
            max_length,
        )
    earlier = teacher.spec if teacher else origin.earlier
    if teacher:
        labels, splitting = teacher.spec.labels, teacher.spec.aligner.splitting
    else:
        labels = Labels.from_data(
            splits.train, data.intent_policy, earlier.labels if earlier else None
        )
        splitting = choose_splitting(splits.train)
    return ModelSpec(
        origin.architecture,
        labels,
        model.slot_head,
        model.pooling,
        model.system,
        Aligner(origin.tokenizer, splitting, max_length, model.system == "intent_gating"),
        synonyms={**(earlier.synonyms if earlier else {}), **splits.all_synonyms()},
    )
