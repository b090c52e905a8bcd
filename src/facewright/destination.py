"""The folder that a command writes, which appears only when it is complete."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from facewright.errors import UserError
from facewright.files import atomic


def refuse_inside(out: Path, folders: Iterable[Path]) -> None:
    """Stop if `out` is within one of a source's folders, under any name."""
    above = {out.resolve(), *out.resolve().parents}
    for folder in folders:
        if folder.resolve() in above:
            raise UserError(
                f"{out}: inside the source ({folder}), which is never changed. "
                "Choose a folder outside it."
            )


def refuse_to_overwrite(out: Path) -> None:
    """Stop unless `out` is new, or an empty folder."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out}: already exists, and is left as it is. Choose a new folder.")


def refuse_unfit(out: Path) -> None:
    """Stop unless `out` is new, or an empty folder that can be replaced."""
    refuse_to_overwrite(out)
    if out.resolve() == Path.cwd() or os.path.ismount(out.resolve()):
        raise UserError(
            f"{out}: the results cannot take the place of the current folder or a mount point. "
            f"Choose a new folder inside it, such as {out / 'results'}."
        )


@contextmanager
def new_folder(out: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the folder that will become `out`, and a free path on the same disk for scratch."""
    target = out.resolve()
    missing = [parent for parent in target.parents if not parent.exists()]
    try:
        with atomic(target) as folder:
            folder.mkdir()
            yield folder, folder.with_name(f"{folder.name}-scratch")
    except OSError as error:
        raise UserError(
            f"{out}: cannot be written ({error.strerror or error}). "
            "Choose a writable place with enough room."
        ) from error
    finally:
        for parent in missing:
            with suppress(OSError):  # after a success it holds the results
                parent.rmdir()
