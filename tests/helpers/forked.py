"""The command in a process of its own, forked from one that has imported torch. That spares each test 1.5 seconds."""

import multiprocessing
import os
import signal
import sys

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    ["nmtkit.cli.main", "nmtkit.training.train", "nmtkit.preprocessing.preprocess", "sacremoses", "pytest"]
)


def start(arguments, streams, cwd=None, before=None):
    """`streams` are the paths of standard input, output and error. `before` is a function to call first."""
    process = context.Process(target=_command, args=(list(map(str, arguments)), streams, cwd or os.getcwd(), before))
    process.start()
    return process


def _command(arguments, streams, cwd, before):
    import helpers.traces  # noqa: F401
    from nmtkit.cli.main import main

    for descriptor, (path, flags) in enumerate(
        zip(streams, (os.O_RDONLY, *[os.O_WRONLY | os.O_CREAT] * 2), strict=True)
    ):
        os.dup2(os.open(path, flags), descriptor)
    os.chdir(cwd)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
    sys.argv = ["nmtkit", *arguments]
    if before:
        before()
    main(prog_name="nmtkit")
