"""Model files from the Hugging Face hub, or from its local cache."""

from dataclasses import dataclass
from multiprocessing import TimeoutError as NoAnswerError
from multiprocessing import pool
from pathlib import Path

from facewright.errors import UserError
from facewright.files import sha256

_SECONDS_TO_ANSWER = 4


@dataclass(frozen=True)
class HubFile:
    """A file in a hub repository, and the hash that it must have."""

    repository: str
    name: str
    sha256: str


class HubUnavailableError(UserError):
    """The hub did not give a file."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The opencv models are not cached, and {cause}. Check the network and HF_ENDPOINT, "
            "or use the offline models."
        )
        self.cause = cause


def fetch(file: HubFile) -> Path:
    """Give the verified local copy of a hub file. A cached file needs no network."""
    from huggingface_hub import try_to_load_from_cache  # slow to import

    stored = try_to_load_from_cache(file.repository, file.name)
    path = Path(stored if isinstance(stored, str) else _download(file))
    if (found := sha256(path)) != file.sha256:
        raise UserError(
            f"{path}: has SHA-256 {found}, not the published {file.sha256}. "
            f"Delete {path.resolve()} to download it again, or use the offline models."
        )
    return path


def _download(file: HubFile) -> str:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    try:
        # A download retries, and lets HF_HUB_ETAG_TIMEOUT override its timeout; this request does
        # neither. It runs in a thread because a socket's timeout does not cover the DNS lookup.
        with pool.ThreadPool(1) as thread:
            url = hf_hub_url(file.repository, file.name)
            probe = thread.apply_async(get_hf_file_metadata, [url], {"timeout": _SECONDS_TO_ANSWER})
            probe.get(_SECONDS_TO_ANSWER)
        return str(hf_hub_download(file.repository, file.name))
    except HfHubHTTPError as error:
        cause = f"the model hub answered HTTP {error.response.status_code} for {file.repository}"
        raise HubUnavailableError(cause) from error
    except (OSError, httpx.HTTPError, NoAnswerError) as error:
        cause = f"nothing could be fetched from the model hub ({type(error).__name__})"
        raise HubUnavailableError(cause) from error
