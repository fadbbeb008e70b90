"""Finding a model's folder, on disk or on the Hugging Face Hub. A name may end in `@REVISION`."""

import errno
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from icsl_jax.errors import UserError


class UnreachableHubError(UserError):
    """The network failed, which says nothing of the model that was asked for."""


def is_hub_id(name: str) -> bool:
    """Whether a name that is not on disk was meant for the Hub, and not a mistyped path."""
    owner, slash, _ = split_revision(name)[0].partition("/")
    return bool(re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?(@\w[\w.-]*(/\w[\w.-]*)*)?", name)) and not (
        slash and Path(owner).is_dir()
    )


def split_revision(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.partition("@")
    return repository, revision or None


def cached(name: str, patterns: Sequence[str]) -> Path | None:
    """The model's folder in the cache, however little it holds."""
    from huggingface_hub import errors, snapshot_download

    repository, revision = split_revision(name)
    try:
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=list(patterns), local_files_only=True
            )
        )
    except errors.LocalEntryNotFoundError:
        return None
    except errors.HFValidationError:
        raise UserError(f"{name} does not exist as a folder, and is not a valid Hub id.") from None


def fetch(
    name: str, patterns: Sequence[str], is_whole: Callable[[Path], bool], download: bool = True
) -> Path:
    """The folder of a Hub model. A whole copy in the cache is used without asking the network."""
    from huggingface_hub import snapshot_download

    if (folder := cached(name, patterns)) and is_whole(folder):
        return folder
    if not download:
        raise UserError(f"{name} does not exist as a folder, and is not in the cache.")
    list_files(name)  # Without a network, the download would pass off a part as the whole.
    repository, revision = split_revision(name)
    with _explaining_failure(name):
        return Path(snapshot_download(repository, revision=revision, allow_patterns=list(patterns)))


def fetch_file(name: str, snapshot: Path, file: str, download: bool = True) -> Path:
    """Where a further file of a fetched model would lie. The cache remembers an absent one."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository, commit = split_revision(name)[0], snapshot.name
    if try_to_load_from_cache(repository, file, revision=commit) is None:
        if not download:
            raise UserError(f"The cache does not have {file} of {name}.")
        with _explaining_failure(name):
            try:
                hf_hub_download(repository, file, revision=commit)
            except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
                if _cause(error) != "HTTP 404":  # A mirror does not say what was not found.
                    raise
    return snapshot / file


def list_files(name: str) -> list[str]:
    from huggingface_hub import model_info

    repository, revision = split_revision(name)
    with _explaining_failure(name):
        return [each.rfilename for each in model_info(repository, revision=revision).siblings or ()]


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    from huggingface_hub import constants, errors

    repository, revision = split_revision(name)
    try:
        yield
    except errors.GatedRepoError:
        raise UserError(
            f"{repository} is gated. Accept its terms at {constants.ENDPOINT}/{repository}"
            ", and then log in with `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        raise UserError(
            f"{repository} has no revision {revision} on the Hugging Face Hub. After the @, give a "
            "commit, a branch or a tag."
        ) from None
    except errors.RepositoryNotFoundError:
        raise UserError(
            f"{name} does not exist as a folder, and the Hugging Face Hub has no such model. "
            "Check the spelling; for a private model, run `hf auth login`."
        ) from None
    except Exception as error:  # Its HTTP clients' errors share no narrower base.
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
            raise UserError(
                f"{name} cannot be stored in {constants.HF_HUB_CACHE} ({error}). Mend that, or set "
                "HF_HOME to another folder."
            ) from None
        pinned = f" --revision {revision}" if revision else ""
        raise UnreachableHubError(
            f"{name} does not exist as a folder, is not in the cache, and could not be fetched "
            f"from the Hugging Face Hub at {constants.ENDPOINT} ({_cause(error)}). Check the name, "
            "the network, any proxy and HF_HUB_OFFLINE, and repeat the command. Or run "
            f"`hf download {repository}{pinned} --local-dir FOLDER` elsewhere and give that folder."
        ) from None


def _cause(error: BaseException) -> str:
    """Its kind and status alone, since its text may hold a signed address."""
    is_wrapper = type(error).__name__ == "LocalEntryNotFoundError"
    error = error.__cause__ if is_wrapper and error.__cause__ else error
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status == 407 or str(error).startswith("407"):
        return "the proxy answered 407, so it needs a login in HTTPS_PROXY"
    return f"HTTP {status}" if status else type(error).__name__
