"""A hash of the code that each stage runs, so that DVC reruns a stage whose code changed."""

import ast
import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]

# These carry a stage's work without shaping its result.
_PLUMBING = ("lineage", "workspace", "progress", "telemetry")


def _file(package: Path, module: str) -> Path:
    return package / f"{module.replace('.', '/')}.py"


@cache
def _imports(source: bytes) -> frozenset[str]:
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return frozenset(name.partition(".")[2] for name in names if name.startswith("facewright."))


def stage_files(stage: str, package: Path = PACKAGE) -> list[Path]:
    """List a stage's module, all that it imports from Facewright, and their templates and data."""
    modules, waiting = set(), [f"tasks.{stage}"]
    while waiting:
        module = waiting.pop()
        if module in modules or module.startswith(_PLUMBING):
            continue
        if _file(package, module).is_file():
            modules.add(module)
            waiting += _imports(_file(package, module).read_bytes())
    files = [_file(package, module) for module in modules]
    # A module keeps its templates in a folder named after it.
    templates = [path for file in files for path in file.parent.glob(f"{file.stem}_templates/*")]
    data = [path for file in files if (path := file.with_suffix(".json")).is_file()]
    return sorted(files + templates + data)


def code_hash(stage: str, package: Path = PACKAGE) -> str:
    """Hash a stage's code. The result does not depend on where the package is installed."""
    digest = hashlib.sha256()
    for file in stage_files(stage, package):
        digest.update(file.relative_to(package).as_posix().encode() + b"\0" + file.read_bytes())
    return "code-" + digest.hexdigest()[:16]
