"""Finding a model's folder, on disk or on the Hugging Face Hub."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from icsl_jax.errors import UserError


class UnreachableHubError(UserError):
    """The network failed, which says nothing of the model that was asked for."""


def is_hub_id(name: str) -> bool:
    """Whether a name that is not on disk was meant for the Hub, and not a mistyped path."""
    owner, slash, _ = name.partition("/")
    return bool(re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name)) and not (
        slash and Path(owner).is_dir()
    )


def fetch(
    name: str, patterns: Sequence[str], is_whole: Callable[[Path], bool], download: bool = True
) -> Path:
    """The folder of a Hub model. A whole copy in the cache is used without asking the network."""
    from huggingface_hub import constants, errors, snapshot_download

    try:
        cached = Path(snapshot_download(name, allow_patterns=list(patterns), local_files_only=True))
        if is_whole(cached):
            return cached
    except errors.LocalEntryNotFoundError:
        pass
    except errors.HFValidationError:
        raise UserError(f"{name} does not exist as a folder, and is not a valid Hub id.") from None
    if not download:
        raise UserError(f"{name} does not exist as a folder, and is not in the cache.")
    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns)))
    except errors.RepositoryNotFoundError:
        raise UserError(
            f"{name} does not exist as a folder, and the Hugging Face Hub has no such model. "
            "Check the spelling; for a private model, run `hf auth login`."
        ) from None
    except OSError as error:
        raise UnreachableHubError(
            f"{name} does not exist as a folder, is not in the cache, and could not be fetched "
            f"from the Hugging Face Hub at {constants.ENDPOINT} "
            f"({type(error.__cause__ or error).__name__}). Check the name, the network and "
            f"HF_HUB_OFFLINE, or run `hf download {name} --local-dir FOLDER` elsewhere and give "
            "that folder."
        ) from None
