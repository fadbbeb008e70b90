"""Data sets by name: in `$ICSL_DATA_DIR`, else in the cache, else downloaded and checked."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from icsl_jax.errors import UserError, suggest

logger = logging.getLogger(__name__)
DEMO = Path(__file__).parent / "demo"


@dataclass(frozen=True)
class Benchmark:
    url: str
    terms: str
    sha256: Mapping[str, str]


_SOURCE = "https://raw.githubusercontent.com/monologg/JointBERT/00324f60dda4a491b2913bc3065ae93966caea3f/data"
_SNIPS_TERMS = "SNIPS is CC0; its authors ask that you cite Coucke et al. 2018."
BENCHMARKS = {
    "atis": Benchmark(
        f"{_SOURCE}/atis/",
        "ATIS is derived from LDC corpora, with no known right to redistribute it.",
        {
            "dev/label": "06957cfe6fdffac84f8280bc3a1f8ca85c85631b363817aa4543aac611f8addf",
            "dev/seq.in": "c7435b96e7948393608c34819628e863c5338f11ca68e8f896d2cc041d8e17f8",
            "dev/seq.out": "83ccff3e36f83a993f8e5b5b82adf3256076f234abda4d784051381d7ac76922",
            "test/label": "ce4bfe6590d9498e1078f30b4137d3e8b3e94277b444b26360c0bf2e9e282761",
            "test/seq.in": "4b2119fc59c37f9398c6605db435d4f467505009e6ee3e5af04fed09f39dc397",
            "test/seq.out": "a4690d6bceadc06876d1ff99bc401744aa981cb321e598ae12a3859d7be53254",
            "train/label": "d0a771547665eecbdf9f96ea015ef07d1f6ee9f063e861020dafabb3c2a04377",
            "train/seq.in": "3a670980841b21ab39088b2595efc17d487cdc45769c075a3e5f9458bba28c7f",
            "train/seq.out": "14c7131bd66562f797dbd7189bc7358f0cf354c6afb0785a9ab973c35b58f34c",
        },
    ),
    "snips": Benchmark(
        f"{_SOURCE}/snips/",
        _SNIPS_TERMS,
        {
            "dev/label": "9c1dd041216f647bcfca838aaf1a48eb5781e4404256d31ff07cd38a5436c52f",
            "dev/seq.in": "64e0f6d8ad8aab3a3828164d7d53731a0993d3ca1aed437ceaca6d3d568d410e",
            "dev/seq.out": "712e6d34feb8d52d208b820a5f8bae6e6ff990f08374507dfde22de389088319",
            "test/label": "37a26da3ad079bb41c42c85a3a8f827eb47efec4c5917ce5d08f4b2736e4f830",
            "test/seq.in": "c1e341173fcea2951a8ca371956a6f81c76de87b9583c62eb87edd6158fa3a7c",
            "test/seq.out": "58c07c9097d5e1f78889765c2a535a160f6455b90b3142055c8051847afcca47",
            "train/label": "bfd7df6cf9dd76c5da5d8b61bc85f90386197bdd3d7510c1d324c051537b962f",
            "train/seq.in": "04ad1e3f2121d83c6478f9a4b17d2dbdc21d06d6127f73cb7af835ed733f9855",
            "train/seq.out": "fd5f2121d8055827e5d6b3d3bac30f3d7e94e82a5d437751960cbdd9e1b4f6d3",
        },
    ),
    "snips_cased": Benchmark(
        "https://raw.githubusercontent.com/sz128/slot_filling_and_intent_detection_of_SLU/"
        "40f334417a93bcfd4bb3da2cf043ab13973ae695/data/snips/",
        _SNIPS_TERMS,
        {
            "train": "c1447109f92ff184da6688b2cbf4a18d157e66d8ee879e183df2d3dee8efda2f",
            "valid": "6eca229dff3e6382d5c71d33484055ac0ccefe5e9b2be7652a949f126803a777",
            "test": "ec2dd856eaafc5b8aed2683df093a5238f48e601dfd1f562a6f97d0573a6cd64",
        },
    ),
}


def locate(name: str) -> Path:
    """The folder of a named data set."""
    if name == "demo":
        return DEMO
    root = os.environ.get("ICSL_DATA_DIR")
    if root and (Path(root) / name).is_dir():
        return Path(root) / name
    if name not in BENCHMARKS:
        raise UserError(
            f"There is no data set {name}. {suggest(name, ['demo', *BENCHMARKS])} For your own "
            "data, set data.path."
        )
    return download(BENCHMARKS[name], user_cache_path("icsl_jax") / "data" / name)


def download(benchmark: Benchmark, folder: Path) -> Path:
    """Fetch the files that `folder` lacks or holds damaged."""
    import pooch

    store = pooch.create(folder, benchmark.url, registry=dict(benchmark.sha256))
    if not all((folder / file).exists() for file in benchmark.sha256):
        logger.info("Downloading %s to %s. %s", benchmark.url, folder, benchmark.terms)
    pooch.get_logger().setLevel(logging.WARNING)
    for file in benchmark.sha256:
        try:
            store.fetch(file)
        except (OSError, ValueError) as error:
            cause = (
                "its sha256 is not the pinned one"
                if type(error) is ValueError
                else type(error).__name__
            )
            raise UserError(
                f"The data set {folder.name} is not in $ICSL_DATA_DIR or the cache, and "
                f"{benchmark.url}{file} could not be downloaded ({cause}). Check the network, or "
                f"set ICSL_DATA_DIR to a folder that holds {folder.name}/ with the same files."
            ) from None
    return folder
