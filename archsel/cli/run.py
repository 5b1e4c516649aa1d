from __future__ import annotations

import signal
import sys
from typing import Any

import click

from ..run.request import Request
from ..run.steps import prepare, run
from . import options
from .output import remark, voice


@click.command("run", context_settings={"allow_interspersed_args": False})
@options.single("--spec", metavar="SPEC", help="The targets. Default: the usual variables, else this machine's GPUs.")
@options.gpu
@options.fleet
@options.driver
@options.nvcc
@options.single("--cuda", metavar="VERSION", help="The toolkit to use, such as 12.8, or 12 for the best 12.x.")
@options.download
@options.libraries
@click.option(
    "--intercept/--no-intercept",
    default=None,
    help="Catch absolute paths of nvcc and its folder. Default: if the project's files have one.",
)
@click.option("--fresh", is_flag=True, help="Build everything again, and use no old object.")
@click.option("--no-repair", is_flag=True, help="Leave a call that fails as it is.")
@click.option("--no-verify", is_flag=True, help="Do not judge whether the results load and run.")
@options.cub_namespace
@click.option("--verbose", is_flag=True, help="List every compiler call afterwards, and keep their records.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[--] COMMAND [ARG]...")
def command(words: list[str], **arguments: Any) -> None:
    """Build anyone's project, unedited, for the GPUs that you have.

    It chooses a toolkit and runs COMMAND, replacing the targets of each compile and repairing what time has broken.
    It exits 0 only if what was built loads, and runs on those GPUs.

    \b
    Examples:
      archsel run --download -- pip install .
      archsel run --gpu "RTX 5090" -- make
    """
    try:
        status = _build(Request(words, **arguments))
    except SystemExit as end:
        if end.code != 128 + signal.SIGINT:
            raise
        status = -signal.SIGINT
    if status == -signal.SIGINT:  # a shell goes on with its loop unless its command died of Ctrl-C
        from ..process.relay import end_like

        end_like(status)
    sys.exit(status if status >= 0 else 128 - status)


def _build(request: Request) -> int:
    with voice() as speaking:
        prepared = prepare(request, speaking)
        speaking.show("")
        remark(*prepared.fitting.goal.notes)
        finished = run(prepared, speaking)
    for line in finished.summary:
        click.echo(line, err=True)
    remark(*finished.notes)
    return finished.status
