"""Times a first and a second run with default settings, and samples the memory of all processes.

python benchmarks/pipeline.py NEW_FOLDER [--source PHOTOS]

Without a source it runs the demo.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

FACEWRIGHT = [sys.executable, "-m", "facewright"]


def measure(*arguments: str | Path) -> dict[str, object]:
    """Run a command. Shared pages count once in the PSS, and once per process in the RSS."""
    peaks = {"pss": 0, "rss": 0}
    started = time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen([*FACEWRIGHT, *arguments, "--json"], stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sizes = [member.memory_full_info() for member in family]
                for kind, peak in peaks.items():
                    peaks[kind] = max(peak, sum(getattr(size, kind) for size in sizes))
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
        seconds = time.monotonic() - started
        output.seek(0)
        result = json.load(output)
    return {
        "seconds": round(seconds, 1),
        **{f"peak_{kind}_gb": round(peak / 1e9, 2) for kind, peak in peaks.items()},
        "stages_run": sum(state == "ran" for state in result["stages"].values()),
        **{key: result[key] for key in ("summary", "planted_noise") if key in result},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", type=Path)
    options = parser.parse_args()
    if options.source:
        init = ["init", options.folder, "--source", options.source, "--models", "offline"]
        subprocess.run([*FACEWRIGHT, *init], check=True, stdout=sys.stderr)
        accept = [
            "accept",
            "-C",
            options.folder,
            "--inconclusive",
            "--always",
            "--reason",
            "Timing",
        ]
        subprocess.run([*FACEWRIGHT, *accept], check=True, stdout=sys.stderr)
        first = measure("run", "-C", options.folder)
    else:
        first = measure("demo", options.folder)
    print(json.dumps({"first": first, "second": measure("run", "-C", options.folder)}, indent=1))


if __name__ == "__main__":
    main()
