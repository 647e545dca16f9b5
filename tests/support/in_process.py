"""Runs conda's command line in the tests' own process, which saves importing conda and its plugins for each command.

A command gets what a new process would: its own variables, working folder, arguments and standard streams, and no
state from an earlier command. All of that is put back afterwards.
"""

from __future__ import annotations

import gc
import logging
import os
import re
import signal
import socketserver
import sys
import tempfile
import threading
import time
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from conda.base.context import reset_context
from conda.cli.main import main
from conda.gateways.connection.session import CondaSession

#: The modules whose caches are cleared around each command. They are found by name, so a new cache needs no entry.
STATEFUL = re.compile(r"conda(_\w+)?(\.|$)")
#: The exceptions. What they cache comes from their arguments and their own data files alone, and is slow to rebuild.
PURE = ("conda.models.version", "conda_gpu.catalogue", "conda_gpu.logs")
#: The names of the containers that hold state, such as the plugin's `_pending` and conda's `_PARSE_CACHE`.
PLUGIN_STATE = re.compile(r"_[a-z]\w*")
CONDA_STATE = re.compile(r"_cache_|_[A-Z]+_CACHE")
THREAD_SECONDS = 60


def run(arguments: list[str], variables: dict[str, str], folder: Path, stdin: str) -> tuple[int, str, str]:
    """Run `conda ARGUMENTS`, and return its exit status, standard output and standard error."""
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(stdin, encoding="utf-8")
        try:
            with (
                mock.patch.dict(os.environ, variables, clear=True),
                mock.patch.object(sys, "argv", ["conda", *arguments]),
                # The tests' servers are threads of this process. Their tracebacks are no output of the command.
                mock.patch.object(socketserver.BaseServer, "handle_error"),
                _working_folder(folder),
                _standard_streams(*streams),
                _own_logging(),
                _own_warnings(),
                _interpreter_settings_restored(),
                _threads_awaited(),
            ):
                _forget_state()
                status = _exit_status()
        finally:
            _forget_state()
        out, err = (path.read_text(encoding="utf-8", errors="replace") for path in streams[1:])
    return status, out, err


def _exit_status() -> int:
    try:
        status = main()
    except SystemExit as ending:
        status = ending.code
    if status is None or isinstance(status, int):
        return status or 0
    print(status, file=sys.stderr)
    return 1


def _forget_state() -> None:
    """Clear what conda and its plugins remember, and read conda's settings from the current variables."""
    for name, module in list(sys.modules.items()):
        if STATEFUL.match(name) and not name.startswith(PURE) and module is not None:
            _clear(module, PLUGIN_STATE if name.startswith("conda_gpu") else CONDA_STATE)
            for value in list(vars(module).values()):
                if isinstance(value, type) and value.__module__ == name:
                    _clear(value, CONDA_STATE)
    for session in getattr(CondaSession._thread_local, "sessions", {}).values():
        session.close()
    CondaSession._thread_local = threading.local()
    reset_context()


def _clear(owner: object, state: re.Pattern[str]) -> None:
    """Clear the functools caches and the state of a module or a class."""
    for name, value in list(vars(owner).items()):
        if isinstance(value, (staticmethod, classmethod)):
            value = value.__func__
        if hasattr(type(value), "cache_clear") and not isinstance(value, type):
            if not getattr(value, "__module__", "").startswith(PURE):
                value.cache_clear()
        elif isinstance(value, (dict, list, set)) and state.fullmatch(name):
            value.clear()


@contextmanager
def _working_folder(folder: Path):
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


@contextmanager
def _standard_streams(stdin: Path, stdout: Path, stderr: Path):
    """Redirect the file descriptors too, which is where libmamba and child processes write."""
    with ExitStack() as stack:
        for number, name, path, mode, errors in (
            (0, "stdin", stdin, "r", "strict"),
            (1, "stdout", stdout, "w", "strict"),
            (2, "stderr", stderr, "w", "backslashreplace"),
        ):
            saved = os.dup(number)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, number)
            with path.open(mode) as file:
                os.dup2(file.fileno(), number)
            stream = stack.enter_context(open(number, mode, encoding="utf-8", errors=errors, closefd=False))
            stack.enter_context(mock.patch.object(sys, name, stream))
        yield


@contextmanager
def _own_logging():
    """Take pytest's handlers off for the command, and the command's handlers and levels off afterwards."""

    def loggers():
        named = list(logging.root.manager.loggerDict.values())
        return [logging.root, *(each for each in named if isinstance(each, logging.Logger))]

    before = {each: (each.level, each.propagate, each.handlers[:], each.filters[:]) for each in loggers()}
    logging.root.handlers = []
    try:
        yield
    finally:
        for logger in loggers():
            silent = [each for each in logger.handlers if isinstance(each, logging.NullHandler)]
            fresh = (logging.NOTSET, True, silent, [])
            level, logger.propagate, logger.handlers, logger.filters = before.get(logger, fresh)
            if logger.level != level:
                logger.setLevel(level)


@contextmanager
def _own_warnings():
    """Print warnings as a new Python does, where pytest would collect them. The plugin's deprecations are errors."""

    def show(message, category, filename, lineno, file=None, line=None):
        sys.stderr.write(warnings.formatwarning(message, category, filename, lineno, line))

    with warnings.catch_warnings():
        warnings.resetwarnings()
        for category in (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)
        for category in (DeprecationWarning, PendingDeprecationWarning):
            warnings.filterwarnings("error", category=category, module="conda_gpu")
        warnings.showwarning = show
        yield


@contextmanager
def _interpreter_settings_restored():
    thresholds = gc.get_threshold()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)


@contextmanager
def _threads_awaited():
    """Wait for the downloads that a command leaves running, which the end of a process would have stopped."""
    before = set(threading.enumerate())
    try:
        yield
    finally:
        deadline = time.monotonic() + THREAD_SECONDS
        # One of these threads may be starting another, which cannot be joined yet.
        while left := [each.name for each in set(threading.enumerate()) - before if each.name.startswith("conda-gpu")]:
            assert time.monotonic() < deadline, f"the command left the threads {left} running"
            time.sleep(0.002)
