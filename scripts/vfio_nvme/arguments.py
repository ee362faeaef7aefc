"""Argument types that several subcommands share."""

import argparse
import re
from collections.abc import Callable

# What a subcommand's module is given to add its parsers.
AddParser = Callable[..., argparse.ArgumentParser]


def size(text: str) -> int:
    """Bytes, from a number with an optional k, m, g or t; powers of 1024, as in fio."""
    found = re.fullmatch(r"(\d+)(?:([kmgt])i?)?b?", text.strip().lower())
    if not found or int(found[1]) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 512m or 2g")
    return int(found[1]) << 10 * " kmgt".index(found[2] or " ")


def seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", text.strip().lower())
    if not found or float(found[1]) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time, such as 90s, 15m or 8h")
    return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]+", text) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least} to {most}")
        return int(text)

    return parse


def names(text: str) -> list[str]:
    found = [name.strip() for name in text.split(",") if name.strip()]
    if not found:
        raise argparse.ArgumentTypeError("needs at least one name")
    return found


def percentage(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+%?", text) or float(text.rstrip("%")) >= 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage below 100, such as 5")
    return float(text.rstrip("%"))
