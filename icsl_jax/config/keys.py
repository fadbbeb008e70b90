"""Every config key. `make docs` writes the tables of docs/config.md from the docstrings here."""

from dataclasses import dataclass, field
from typing import Any, Literal

FORMATS = (
    *("jsonl", "json", "csv", "rasa-yaml", "rasa-md", "rasa-json", "snips", "massive", "slurp"),
    *("clinc", "intents-json", "conll", "word-tag", "bos-eos", "three-file", "nemo", "polyai"),
)
BUILT_IN_ADAPTER = "assistants"


def _number(default: Any, **limits: float) -> Any:
    return field(default=default, metadata=limits)


@dataclass(frozen=True)
class DataSettings:
    """Data"""

    name: str = ""
    """a benchmark, or a folder in `$ICSL_DATA_DIR`"""
    path: str = ""
    """your own file or folder, in place of `data.name`"""
    dev_path: str = ""
    """the dev set, as `--dev`"""
    test_path: str = ""
    """the test set, as `--test`"""
    tests: dict[str, str] = field(default_factory=dict, hash=False)
    """further test sets by name, as in `data.tests.de`"""
    labels: str = ""
    """a file that lists the intents and slots, as `--labels`"""
    label_sets: str = ""
    """data sets to pretrain an adapter on, with commas between them"""
    format: Literal[("auto", *FORMATS)] = "auto"  # type: ignore[valid-type]
    """as `--format`"""
    encoding: str = "utf-8"
    """as `--encoding`"""
    columns: str = ""
    """as `--columns`"""
    folds: int = _number(0, least=0)
    """split train into this many folds, and test on one"""
    fold: int = _number(1, least=1)
    """the fold to test on, or one of a benchmark's own"""
    shots: int = _number(0, least=0)
    """train on this many examples of each intent; 0 is all"""
    fraction: float = _number(1.0, least=0)
    """train on this share of the examples"""
    dev_share: float = _number(0.1, least=0, below=1)
    """the share of train that is held out if there is no dev set"""
    intent_policy: Literal["joined", "first", "multi"] = "joined"
    """learn `a#b` as one class (`joined`), as `a` (`first`), or as two labels (`multi`)"""
    most_intents: int = _number(5, least=1)
    """under `multi`, the most that a text may have, while most intents have no example"""
    out_of_scope_share: float = _number(0.1, least=0, below=1)
    """the share of requests expected to be out of scope; 0 fits no threshold"""
    max_length: int = _number(128, least=4)
    """the tokens that the encoder reads at a time"""
    lowercase: bool = False
    """lower-case what the encoder reads"""
    special_tokens: bool = True
    """add `[CLS]` and `[SEP]`"""

    @property
    def title(self) -> str:
        """Data in memory has no path or name."""
        return self.path or self.name or self.labels or "records"

    @property
    def is_sampled(self) -> bool:
        return bool(self.shots) or self.fraction < 1


@dataclass(frozen=True)
class ModelSettings:
    """Model"""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """a Hub id or a folder"""
    adapter: str = ""
    """an adapter for that encoder: our `assistants`, a pretraining run, or an adapter file"""
    layers: int = _number(0, least=0)
    """keep only the encoder's first so many layers; 0 keeps all"""
    start_from: str = ""
    """a trained model to go on from, as `--start-from`"""
    system: Literal["bert", "intent_gating", "frozen_blstm"] = "bert"
    """or a recurrent baseline: `intent_gating` or `frozen_blstm`"""
    pooling: Literal["first", "mean", "sentence"] = "first"
    """read the intent from the `first` token, their `mean`, or the encoder's `sentence` vector"""
    intent_head: Literal["linear", "cosine", "token_cosine"] = "linear"
    """or `cosine` for few examples, or `token_cosine` for multi-label intents"""
    slot_head: Literal["softmax", "crf", "bigram"] = "softmax"
    """or `crf`, which learns transitions between tags, or `bigram`, which counts them"""
    slot_prior_penalty: float = _number(0.0, least=0, below=50)
    """what the decoder takes off the log-probability of a slot that is unlike train's"""
    task: Literal["joint", "intent", "slots"] = "joint"
    """or learn and score only the `intent`, or only the `slots`"""
    dropout: float = _number(0.1, least=0, below=1)
    """every dropout rate"""
    cosine_scale: float = _number(15.0, least=0)
    """`cosine`'s logits are this times the cosines"""
    token_scale: float = _number(20.0, least=0)
    """the same for `token_cosine`"""
    token_sharpness: float = _number(30.0, least=1, below=80)
    """the higher, the more an intent's score is that of its nearest token alone"""
    token_threshold: float = _number(0.4, least=-1, below=1)
    """the cosine at which an intent is at first as likely as not"""
    size_damping: float = _number(0.1, least=0)
    """scales the input of the layer that counts a text's intents, to slow its learning"""
    size_weight: float = _number(0.5, least=0)
    """that count's weight in choosing a set of intents"""
    intent_bonus: float = _number(1.0, least=-50)
    """added to each intent's log-odds in choosing a set"""

    @property
    def starting_point(self) -> str:
        """What training starts from, for people to read."""
        return self.start_from or (
            "random weights" if self.system == "intent_gating" else self.encoder
        )


@dataclass(frozen=True)
class TrainSettings:
    """Training"""

    epochs: int = _number(10, least=1)
    """passes over train"""
    max_steps: int = _number(0, least=0)
    """stop sooner, and shorten the schedule; 0 is no limit"""
    batch_size: int = _number(32, least=1)
    """the examples in an update, on all devices together"""
    swapped_copies: int = _number(0, least=0, below=100)
    """add this many copies of train with other slot values; epochs keep their length"""
    masked_values: float = _number(0.0, least=0, below=1)
    """the share of the words in slots that are masked"""
    sampling_rounds: int = _number(5, least=1)
    """how often in an epoch a method's `sample_weights` is asked"""
    intent_names: bool = False
    """train on the intents' names and descriptions too"""
    learning_rate: float = _number(2e-4, least=0)
    """the encoder's peak rate; BERT-base wants under half of this"""
    head_rate_factor: float = _number(20.0, least=0)
    """the heads' rate over the encoder's"""
    slot_loss_weight: float = _number(1.0, least=0)
    """the weight of the slots' loss"""
    share_tag_parts: bool = False
    """share updates among tags with like names, such as `B-toloc.city` and `B-fromloc.city`"""
    tag_parts_rate: float = _number(0.5, least=0)
    """scales those updates, since several parts of a name move a tag at once"""
    warmup_ratio: float = _number(0.1, least=0, below=1)
    """the share of the steps over which the rate rises"""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """after that, `linear` and `cosine` fall to 0, and `constant` stays"""
    clip_norm: float = _number(0.0, least=0)
    """the gradient's largest norm; 0 does not clip, which is faster"""
    patience: int = _number(0, least=0)
    """stop after this many epochs with no better dev score; 0 never does"""
    frozen_layers: int = _number(0, least=0)
    """freeze the embeddings and this many layers"""
    weight_decay: float = _number(0.01, least=0)
    """AdamW's; it skips biases, LayerNorm and unused word embeddings"""
    adam_epsilon: float = _number(1e-8, least=1e-30)
    """Adam's betas are 0.9 and 0.999"""
    adam_bias_correction: bool = True
    """`false` gives the original BERT's optimiser"""
    keep: Literal["best", "best_slots", "last"] = "best"
    """the epoch to keep: `best`, `best_slots`, `last`, or the name of a method's score"""
    batching: Literal["pack", "bucket", "pad"] = "pack"
    """or `bucket` or `pad`, which are slower"""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`float32` or `bfloat16`; `auto` takes bfloat16 where the hardware has it"""
    accumulation: int = _number(1, least=1)
    """run each device's share of a batch in this many parts, to save memory"""
    remat: bool = False
    """recompute activations in the backward pass, to save memory"""
    deterministic: bool = False
    """make a GPU repeat its results exactly"""
    checkpoint_every: int = _number(0, least=0)
    """steps between checkpoints; 0 is every five minutes"""
    profile: bool = False
    """write a trace of five steps"""
    tensorboard: bool = False
    """write TensorBoard's events; needs the `tensorboard` extra"""
    score_test: bool = True
    """`false` scores only dev; `true` can score test later, without training"""


@dataclass(frozen=True)
class PrototypeSettings:
    """Prototypes"""

    shots: int = _number(50, least=1)
    """the most examples of an intent that its prototype is made from"""
    length: float = _number(5.0, least=1e-6)
    """a prototype's length at the start; longer ones turn more slowly"""
    name_rank: float = _number(0.25, least=0)
    """names are used only if the median name has its own intent in this top share of intents"""
    temperature: float = _number(0.71, least=1e-6)
    """with no dev set, the confidence's temperature is this over the leave-one-out accuracy"""
    multi_label_temperature: float = _number(1.15, least=1e-6)
    """that temperature for multi-label intents"""


@dataclass(frozen=True)
class ZeroShotSettings:
    """Zero-shot intents"""

    logit_penalty: float = _number(4.0, least=0)
    """taken off such an intent's logit in training, or it would be learnt to be rare"""
    temperature: float = _number(0.8, least=1e-6)
    """the confidence's temperature, where there are no examples at all"""


@dataclass(frozen=True)
class SelfTrainingSettings:
    """Self-training"""

    most_texts: int = _number(20_000, least=1)
    """the most unlabelled texts that are read"""
    near_from: float = _number(3.3, least=-100)
    """a text is near an intent from this many deviations above the cosines of unrelated texts"""
    softness: float = _number(0.6, least=1e-3)
    """the temperature at which texts are shared among the intents, in those deviations"""
    most_imbalance: float = _number(0.65, least=0)
    """texts are not used if the intents' shares vary more, as variance over squared mean"""
    rounds: int = _number(5, least=0)
    """how often the prototypes move towards their texts"""
    prototype_weight: float = _number(0.5, least=1e-6)
    """the weight of a prototype's start, against that of its texts"""
    least_share: float = _number(0.5, least=0, below=1)
    """a text is pseudo-labelled only if one intent gets over this share of it"""
    least_nearness: float = _number(0.1, least=0, below=1)
    """a pseudo-labelled text must also be near its intent with over this probability"""
    pseudo_labels: int = _number(20, least=0)
    """the most texts of each intent that are trained on"""
    temperature: float = _number(1.4, least=1e-6)
    """the confidence's temperature, where there are only pseudo-labels"""


@dataclass(frozen=True)
class SlotPrototypeSettings:
    """Slot prototypes"""

    inside_bonus: float = _number(1.0, least=-50)
    """added to every `I-` tag's bias before training, so that values are not cut short"""
    temperature: float = _number(4.0, least=0.2, most=20)
    """softens the slots' confidences after fine-tuning; a dev set refines it"""


@dataclass(frozen=True)
class RehearsalSettings:
    """Rehearsal"""

    lines: int = _number(0, least=0)
    """how many built-in requests are trained on for each tag that train lacks"""
    least_confidence: float = _number(0.9, least=0, most=1)
    """how sure the model must be of such a request, if the tag's slot has examples"""


@dataclass(frozen=True)
class SlotAugmentationSettings:
    """Slot augmentation"""

    swapped_share: float = _number(0.7, least=0, most=1)
    """the share of the values that are swapped in a copy"""
    lookup_share: float = _number(0.5, least=0, most=1)
    """the share of those swaps that take a lookup table's value"""
    synonym_sentences: int = _number(4, least=0)
    """how many of train's sentences each unused synonym is put into"""


@dataclass(frozen=True)
class SlotPriorSettings:
    """Slot priors"""

    smoothing: float = _number(2.0, least=1e-6)
    """the imagined count that is added to each pair of tags under `bigram`"""
    longest_request: int = _number(40, least=0)
    """a text of more words may repeat any slot type"""


@dataclass(frozen=True)
class DistilSettings:
    """Distillation"""

    teacher: str = ""
    """the model to learn from"""
    unlabelled_path: str = ""
    """further text for it to label"""
    temperature: float = _number(2.0, least=1e-6)
    """softens the teacher's probabilities, so that its second choices show"""
    teacher_weight: float = _number(0.5, least=0, most=1)
    """their share of a target; the rest is the true label, or else the teacher's choice"""


@dataclass(frozen=True)
class PretrainingSettings:
    """Pretraining"""

    rank: int = _number(80, least=1)
    """the rank of the adapter's update to each weight matrix"""
    sets_per_step: int = _number(2, least=1)
    """the label sets that an update draws its examples from"""
    most_labels: int = _number(20, least=1)
    """the most intents, and the most slots, of a set that an update reads"""
    described: float = _number(0.45, least=0, most=1)
    """how often a set's labels are read with their descriptions"""
    with_values: float = _number(0.35, least=0, most=1)
    """how often its slots are read with some of their values"""
    plain_words: float = _number(0.5, least=0, most=1)
    """how often an update with values also gets a made-up slot of ordinary words"""
    wrapped: float = _number(0.15, least=0, most=1)
    """how often a template gets a value of the list `opening`, and likewise of `closing`"""
    omitted: float = _number(0.1, least=0, below=1)
    """the share of the slots, descriptions and values that are left out of an update"""
    intent_weight: float = _number(0.15, least=0)
    """the weight of the intents' loss"""
    anchor_weight: float = _number(1.5, least=0)
    """the weight of the loss that keeps sentence vectors near the encoder's own"""


@dataclass(frozen=True)
class MethodSettings:
    """Methods"""

    # A method file's own keys are further fields, in a subclass that `make_settings` makes.
    path: str = ""
    """method files, with commas between them; each may declare further keys"""


@dataclass(frozen=True)
class Settings:
    seed: int = _number(0, least=0, below=2**32)
    """of the heads' first weights, the batches, dropout and any sample"""
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    prototypes: PrototypeSettings = PrototypeSettings()
    zero_shot: ZeroShotSettings = ZeroShotSettings()
    self_training: SelfTrainingSettings = SelfTrainingSettings()
    slot_prototypes: SlotPrototypeSettings = SlotPrototypeSettings()
    rehearsal: RehearsalSettings = RehearsalSettings()
    slot_augmentation: SlotAugmentationSettings = SlotAugmentationSettings()
    slot_priors: SlotPriorSettings = SlotPriorSettings()
    distil: DistilSettings = DistilSettings()
    pretraining: PretrainingSettings = PretrainingSettings()
    method: MethodSettings = MethodSettings()
