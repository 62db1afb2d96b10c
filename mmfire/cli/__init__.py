"""The `mmfire` command: its parser, its output streams, and its exit codes.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

import argparse
import errno
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TextIO, cast

from mmfire import __version__
from mmfire.cli import data, detect, evaluate, export, learn, tables, train, watch
from mmfire.errors import MmfireError, explaining_missing_extras, hide_passwords
from mmfire.progress import log_to

BAD_INPUT = 2
INTERRUPTED = 130
_CLOSED_PIPE = (errno.EPIPE, errno.EINVAL)  # Windows reports the second


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. `argv` defaults to the process's arguments."""
    arguments = sys.argv[1:] if argv is None else argv
    # The streams are not put back: Python prints a traceback only after this function has ended.
    sys.stdout = stdout = _SafeStream(sys.stdout, arguments)
    sys.stderr = _SafeStream(sys.stderr, arguments)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    log_to(cast(TextIO, sys.stderr))
    try:
        args = build_parser().parse_args(arguments)
        with explaining_missing_extras():
            exit_code = args.command(args)
        stdout.flush()
        if stdout.error and stdout.error.errno not in _CLOSED_PIPE:
            raise OSError(stdout.error.errno, stdout.error.strerror, "standard output")
        return exit_code
    except (MmfireError, OSError) as error:
        print(f"mmfire: error: {_describe(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("mmfire: interrupted", file=sys.stderr)
        return INTERRUPTED


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of all commands. Each sets `command` to the function that runs it."""
    parser = _Parser(prog="mmfire", description="Find forest fires early.")
    parser.add_argument("--version", action="version", version=f"mmfire {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (detect, watch, learn, train, evaluate, export, data, tables):
        module.add_commands(commands)
    return parser


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A mistyped option may be followed by a webhook, whose whole address is a secret.
        super().error(re.sub(r"\w+://(.*@)?\S*", "URL", message))


class _SafeStream(io.TextIOBase):
    """Standard output or standard error, which everything that a command prints goes through.

    It hides passwords and escapes the characters that the terminal lacks. If the stream cannot be
    written, as after `| head -1`, the text is discarded, so that the command can finish its work.
    """

    def __init__(self, stream: Any, arguments: Iterable[str]) -> None:
        self._stream: TextIO = stream._stream if isinstance(stream, _SafeStream) else stream
        self._stream = self._stream or io.StringIO()  # None if the process started without it
        self._urls = [argument for argument in arguments if "@" in argument]
        self.error: OSError | None = None
        if isinstance(self._stream, io.TextIOWrapper):
            self._stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, hide_passwords(text, self._urls))
        return len(text)

    def flush(self) -> None:
        if not self._stream.closed:
            self._attempt(self._stream.flush)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, action: Callable[..., object], *args: str) -> None:
        try:
            action(*args)
        except OSError as error:
            self.error = error
            if error.errno in _CLOSED_PIPE:  # child processes would fail to write as well
                with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                    os.dup2(nowhere.fileno(), self.fileno())


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        name = error.filename2 or error.filename or "a file"
        return f"the disk is full, so {name} could not be written. Free some space and try again."
    return str(error)
