"""Pickles: a public class name, a format number and plain fields, so that private modules may move."""

from typing import Any

FORMAT = 1


def stamped(fields: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, **fields}


def unstamped(state: dict[str, Any]) -> dict[str, Any]:
    fields = dict(state)
    if (found := fields.pop("format")) > FORMAT:
        raise ValueError(f"This object was stored in format {found}, by a newer fastenet. Upgrade to open it.")
    return fields
