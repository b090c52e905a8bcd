"""The settings that stay out of pages, as pages are passed on."""

from typing import Any

# These hold paths, which may name a person or a machine, or else have no bearing on results.
NOT_REPORTED: dict[str, Any] = {
    **dict.fromkeys(("source", "sources", "test_sets", "models", "compute", "storage"), True),
    "attributes": {"sheets", "models"},
    "audit": {"recognisers"},
}


def reported(section: str, settings: Any) -> Any:
    """Give a stage's section of the settings, less its paths."""
    hidden = NOT_REPORTED.get(section)
    if not isinstance(hidden, set):
        return settings
    return {key: value for key, value in settings.items() if key not in hidden}


def may_hold_path(key: str) -> bool:
    """Say whether a setting, by its dotted name, may be or hold a path."""
    section, *rest = key.split(".")
    hidden = NOT_REPORTED.get(section)
    return bool(hidden and (hidden is True or not rest or rest[0] in hidden))


def reported_argument(argument: str) -> str:
    """Give a KEY=VALUE from the command line, less a value that may be or hold a path."""
    key, is_setting, _ = argument.partition("=")
    return f"{key}=..." if is_setting and may_hold_path(key.lstrip("+~")) else argument
