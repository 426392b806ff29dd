"""The `heldout` command."""

import io
import sys
import warnings
from typing import NoReturn

import click

from .. import ReliabilityWarning, __version__
from .._base import progress
from .._base.text import printable
from .scores import compare, loo


@click.group(commands=[loo, compare], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="heldout")
def commands() -> None:
    """Bayesian cross-validation that knows which unit was held out."""


def _add_other_commands() -> None:
    from .network import network
    from .study import study

    commands.add_command(network)
    commands.add_command(study)


def _fail(message: str, status: int = 2) -> NoReturn:
    click.echo(f"heldout: {printable(' '.join(message.split()))}", err=True)
    sys.exit(status)


def main() -> None:
    # Importing the others takes longer than scoring a small file does.
    if not commands.commands.keys() & sys.argv[1:2]:
        _add_other_commands()
    progress.shown.set(True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the stream's encoding lacks must not cost the whole result.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Every summary states its own concerns.
    warnings.simplefilter("ignore", ReliabilityWarning)
    try:
        commands.main(prog_name="heldout", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message())
    except click.Abort:
        _fail("interrupted", 130)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, TypeError, ImportError, MemoryError) as error:
        _fail(str(error))
