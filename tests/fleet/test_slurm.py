"""A real Slurm with fake GPUs, in a network namespace that has only loopback. It needs root."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import ARCHSEL, cli, cli_json, eventually, run, visible

pytestmark = pytest.mark.slow

NODES = {"a1": ["a100"], "a2": ["a100"], "v1": ["v100l", "T4"], "u1": [""], "c1": []}
SMI = """case $SLURMD_NODENAME in
a?) echo "NVIDIA A100-SXM4-40GB, 8.0, 580.95.05";;
v1) echo "Tesla V100, 7.0, 535.104.05"; echo "Tesla T4, 7.5, 535.104.05";;
*) case $1 in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2;; esac
   echo "NVIDIA A10, 470.82.01";;
esac"""


def configure(folder):
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{socket.gethostname().partition('.')[0]}(127.0.0.1)",
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": f"{folder}/%n",
        "SlurmctldPidFile": f"{folder}/controller.pid",
        "SlurmdPidFile": f"{folder}/%n.pid",
        "MailProg": "/bin/true",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core",
        "SlurmdParameters": "config_overrides",
        "ReturnToService": 2,
        "GresTypes": "gpu",
    }
    lines, devices = [f"{key}={value}" for key, value in settings.items()], []
    for port, (node, types) in enumerate(NODES.items(), 7000):
        gres = ",".join(f"gpu:{type}:1".replace("::", ":") for type in types)
        lines.append(
            f"NodeName={node} NodeHostname={node} NodeAddr=127.0.0.1 Port={port} CPUs=2 {gres and f'Gres={gres}'}"
        )
        (folder / node).mkdir()
        for type in types:
            os.mknod(device := folder / f"{node}-{type}-gpu", 0o20666, os.makedev(1, 3))
            devices.append(f"NodeName={node} Name=gpu {type and f'Type={type}'} File={device}")
    lines += [
        "PartitionName=cpu Nodes=c1 Default=YES",
        "PartitionName=gpu Nodes=a1,a2,v1,u1",
        "PartitionName=debug Nodes=a1",
    ]
    (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
    (folder / "gres.conf").write_text("\n".join(devices) + "\n")
    (folder / "key").write_bytes(os.urandom(64))
    (folder / "key").chmod(0o600)


@pytest.fixture(scope="module")
def cluster():
    """The words that run a command inside it."""
    if not all(map(shutil.which, ["slurmctld", "slurmd", "srun", "munged", "ip"])) or os.geteuid():
        (pytest.fail if os.environ.get("ARCHSEL_REQUIRE_SLURM") else pytest.skip)(
            "needs Slurm, munge, iproute2 and root"
        )
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)  # munged wants the way to its socket open to all
        configure(folder)

        def start(*command):
            quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            daemon = stack.enter_context(subprocess.Popen(list(map(str, command)), start_new_session=True, **quiet))
            stack.callback(daemon.kill)
            return daemon

        # Slurm's name lookups fail where 127.0.0.1 is the only address.
        loopback = f"ip link set lo up && ip address add 127.0.0.2/8 dev lo && touch {folder}/up && exec sleep 3600"
        namespace = start("unshare", "--net", "sh", "-c", loopback)
        eventually((folder / "up").exists)
        inside = ["env", f"SLURM_CONF={folder}/slurm.conf", "nsenter", f"--target={namespace.pid}", "--net"]
        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        start(*inside, "munged", "--foreground", "--origin=127.0.0.1", f"--socket={folder}/munge", *files)
        eventually((folder / "munge").exists)
        start(*inside, "slurmctld", "-D", "-c")
        eventually(lambda: ":6817" in run(*inside, "ss", "-ltn").stdout)
        for node in NODES:
            start(*inside, "slurmd", "-D", "-N", node)
        eventually(lambda: set(run(*inside, "sinfo", "-hNo", "%T").stdout.split()) == {"idle"})
        yield inside


@pytest.fixture(autouse=True)
def clients(cluster, fake):
    """Slurm's clients, each of which enters the cluster's namespace."""
    for name in ("sinfo", "srun", "scancel", "squeue", "scontrol"):
        fake(name, f'echo {name} >> "{Path.cwd()}/calls"; exec {" ".join(cluster)} {shutil.which(name)} "$@"')
    fake("nvidia-smi", SMI)
    yield
    eventually(lambda: not run("squeue", "-h").stdout)


def summary(report):
    return [(kind["capability"], kind["driver"], " ".join(kind["nodes"])) for kind in report["machines"]]


def test_listing_starts_no_job():
    report = cli_json("fleet", "slurm", expect=3)
    assert summary(report) == [("7.0", None, "v1"), ("7.5", None, "v1"), ("8.0", None, "a1 a2")]
    assert (report["unknown"], Path("calls").read_text()) == ([{"node": "u1", "text": "gpu:1"}], "sinfo\n")


def test_probing_learns_drivers_and_models_with_one_job_for_each_kind():
    report = cli_json("fleet", "slurm", "--probe")
    expected = [
        ("7.0", "535.104.05", "v1"),
        ("7.5", "535.104.05", "v1"),
        ("8.0", "580.95.05", "a1 a2"),
        ("8.6", "470.82.01", "u1"),
    ]
    assert (summary(report), report["cuda"][-1], Path("calls").read_text().count("srun")) == (expected, "11.8", 4)


def test_a_drained_or_refusing_kind_is_not_tested():
    run("scontrol", "update", "NodeName=a1,v1", "State=DRAIN", "Reason=test")
    try:
        report = cli_json("fleet", "slurm", "--probe", expect=3)
    finally:
        run("scontrol", "update", "NodeName=a1,v1", "State=RESUME")
    assert summary(report)[:3] == [("7.0", None, "v1"), ("7.5", None, "v1"), ("8.0", "580.95.05", "a1 a2")]
    assert all("srun: " in note["message"] for note in report["notes"][:2])
    assert (
        "invalid partition" in cli("fleet", "slurm", "--probe", "--srun-arg=--partition=none", expect=3).stderr.lower()
    )


def test_ctrl_c_leaves_nothing_in_the_queue(fake):
    fake("nvidia-smi", "sleep 30")
    command = [*ARCHSEL, "fleet", "slurm", "--probe"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as probe:
        eventually(lambda: run("squeue", "-h", "--states=running").stdout.count("\n") == 4)
        probe.send_signal(signal.SIGINT)
        assert probe.wait(60) == 130
    assert not run("squeue", "-h", "--states=running,pending").stdout


def test_smoke_reaches_each_kind_with_the_compiled_kernels(fake):
    fake("sinfo", "echo 'a1|gpu|gpu:a100:1||idle'; echo 'v1|gpu|gpu:T4:1||idle'")
    result = cli("smoke", "All" if visible().gpus else "8.0", "--fleet", "slurm", expect=None)
    if visible().gpus:
        assert result.stdout.count("41 of 41 checks passed") == 2
    else:
        assert (result.returncode, result.stdout.count("not tested"), result.stderr.count("libcuda.so.1")) == (3, 2, 2)


@pytest.mark.parametrize(
    ("listing", "is_read"),
    [
        ("sinfo -o %N|%P|%G|%f|%T", True),
        ("sinfo -N -o %T|%G|%c|%N", True),
        ("scontrol show nodes", False),
        ("scontrol -o show nodes", False),
        ("sinfo", False),
        ("sinfo -h", False),
        ("sinfo -N -l", False),
        ("sinfo -N -h", False),
        ("sinfo -N -h -O nodelist,gres", False),
        ("sinfo -N -h -o %N|%P|%T|%G|%f", False),
    ],
)
def test_its_other_listings_are_read_rightly_or_refused_with_the_right_command(listing, is_read):
    saved = run(*listing.split()).stdout
    if is_read:
        assert cli_json("fleet", "-", input=saved, expect=3) == cli_json("fleet", "slurm", expect=3)
    else:
        assert "sinfo -N -h -o '%N|%P|%G|%f|%T'" in cli("fleet", "-", input=saved, expect=2).stderr
