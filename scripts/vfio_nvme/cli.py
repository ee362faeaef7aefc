"""The command line: one module for each group of subcommands."""

import argparse
import sys
from collections.abc import Sequence

from .analysis import command as analysis
from .bench import command as bench
from .check import command as check
from .cost import command as cost
from .errors import ToolError
from .experiments import command as experiments
from .lab import command as lab
from .machine import command as machine
from .paths import INSTALLED
from .process import say
from .soak import command as soak

_INTERRUPTED = 130


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(description="Measure what the IOMMU costs NVMe I/O.")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # Each `register` adds its subcommands and sets `run`, which returns the exit status.
    for module in (
        cost,
        experiments,
        analysis,
        machine,
        check,
        lab,
        *(() if INSTALLED else (bench, soak)),
    ):
        module.register(commands.add_parser)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    arguments.words = sys.argv[1:] if argv is None else argv
    try:
        status: int = arguments.run(arguments)
    except ToolError as error:
        say(str(error))
        return error.exit_status
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return ToolError.exit_status
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
