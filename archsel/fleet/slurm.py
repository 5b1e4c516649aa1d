"""Asks Slurm for its nodes, and runs one short job on each kind."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..diagnostics import Diagnostic, warning
from ..process import children
from ..process.children import Outcome
from . import client, sinfo, smi
from .model import MAX_BYTES, Read, Sighting
from .sinfo import Node, Resource

WAIT = 10  # seconds for a busy kind, after which it is not tested
JOB_MINUTES = 5

_MOST_AT_ONCE = 32
_TO_CANCEL = 5.0  # seconds for srun to end its own job; a killed one's lingers in the queue
# Driver 470 has no compute_cap. An nvidia-smi that hangs must not hold the job's own output, or Slurm waits for it.
_ASK_NODE = """ask() { nvidia-smi --query-gpu="$1" --format=csv,noheader; }
echo "$(exec 2>&1 </dev/null; ask name,compute_cap,driver_version || ask name,driver_version)" """


class NodeKind(NamedTuple):
    """Nodes whose GPUs Slurm describes alike."""

    members: list[tuple[Node, Resource]]

    @property
    def chosen(self) -> tuple[Node, Resource]:
        """The member that is likeliest to take a job now."""
        ranks = {"idle": 0, "mixed": 1, "idle~": 2, "allocated": 3}
        return min(self.members, key=lambda member: ranks.get(member[0].state, len(ranks)))

    def __str__(self) -> str:
        node, resource = self.chosen
        return f"{resource.type or 'gpu'} on {node.name}"


def read() -> Read:
    return sinfo.read("sinfo", _listing())


def _listing() -> str:
    return client.ask(sinfo.LISTING)


def kinds() -> list[NodeKind]:
    found: dict[object, NodeKind] = {}
    for node in sinfo.nodes("sinfo", _listing()):
        for resource in (each for each in node.resources if each.is_nvidias):
            key = (resource.type, resource.gpu or node.features)
            found.setdefault(key, NodeKind([])).members.append((node, resource))
    return list(found.values())


def on_each(kinds: Sequence[NodeKind], command: Sequence[str], stdin: bytes, srun_args: Sequence[str]) -> list[Outcome]:
    """srun's own failures exit as the job's might, so the caller must go by the output."""
    name = f"archsel-{os.getpid()}-{time.time_ns() % 10**9}"

    def job(kind: NodeKind) -> Outcome:
        node, resource = kind.chosen
        where = [f"--partition={','.join(node.partitions)}", f"--nodelist={node.name}", "--nodes=1", "--ntasks=1"]
        gres = ":".join(filter(None, ["gpu", resource.type, "1"]))
        limits = [f"--gres={gres}", f"--immediate={WAIT}", f"--time={JOB_MINUTES}", "--chdir=/"]
        srun = ["srun", *where, *limits, *srun_args, f"--job-name={name}", *command]
        with children.Child(srun, most_output=MAX_BYTES, grace=_TO_CANCEL) as child:
            return child.finish(WAIT + JOB_MINUTES * 60, stdin)

    try:
        return children.in_parallel([partial(job, kind) for kind in kinds], _MOST_AT_ONCE)
    finally:
        children.run(["scancel", f"--name={name}"])  # in case an srun had to be killed


def not_tested(kind: NodeKind, outcome: Outcome) -> Diagnostic:
    said = [line.strip() for line in outcome.output.splitlines() if line.strip()]
    words = "; ".join(dict.fromkeys(said))[:400] or f"srun {outcome.failure or 'said nothing'}"
    return warning(
        "not-tested", f"{kind} ({kind.chosen[0].state}) was not tested: {words}", "try later, or pass --srun-arg"
    )


def probed(srun_args: Sequence[str]) -> Read:
    """Each kind as one of its nodes reports it."""
    every, sightings, notes = kinds(), list[Sighting](), []
    for kind, outcome in zip(every, on_each(every, ["sh", "-c", _ASK_NODE], b"", srun_args), strict=True):
        expected = kind.chosen[1].gpu
        seen = {(row.gpu, row.driver) for row in smi.reported(outcome.output) if row.gpu}
        # Without cgroups nvidia-smi lists all of a node's GPUs, and not just the job's.
        if expected:
            seen = {pair for pair in seen if pair[0].capability == expected.capability} or seen
        if not seen:
            notes.append(not_tested(kind, outcome))
        for node, resource in kind.members:
            sighting = node.sighting(resource)
            reported = [sighting._replace(gpu=gpu, driver=driver) for gpu, driver in sorted(seen, key=str)]
            sightings += reported or [sighting]
    return Read(sightings, notes)
