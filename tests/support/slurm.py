"""A real Slurm cluster on loopback, whose nodes each see a stand-in card of their own."""

from __future__ import annotations

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

#: Debian keeps the daemons in a folder that is not on every PATH.
_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
_PROGRAMS = ("slurmctld", "slurmd", "srun", "sinfo", "squeue", "scontrol", "scancel")
_SETTINGS = """\
ClusterName=lab
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
TaskProlog={folder}/prolog
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs
"""


def why_unavailable() -> str | None:
    if sys.platform != "linux":
        return "Slurm runs on Linux"
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]:
        return f"needs {', '.join(missing)}, from Debian's slurmctld, slurmd and slurm-client"
    return "slurmd must run as root" if os.geteuid() else None


@dataclass(frozen=True)
class Cluster:
    folder: Path

    @property
    def variables(self) -> dict[str, str]:
        """What makes Slurm's programs talk to this cluster."""
        return {"SLURM_CONF": str(self.folder / "slurm.conf")}

    @property
    def environment(self) -> dict[str, str]:
        return {name: os.environ[name] for name in os.environ.keys() - inherited()} | self.variables

    def __call__(self, *command: str) -> str:
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, check=True).stdout

    def equip(self, node: str, variables: Mapping[str, str]) -> None:
        """From now on, every task on `node` has these variables."""
        (self.folder / f"{node}.variables").write_text("".join(f"export {k}={v}\n" for k, v in variables.items()))

    def jobs(self) -> list[str]:
        """The names of the jobs that wait or run."""
        return self("squeue", "--noheader", "--states=PENDING,RUNNING", "--format=%j").split()

    def finished(self, name: str, count: int) -> list[dict[str, str]]:
        """Slurm's records of the jobs with this name, once there are `count` of them."""

        def records() -> list[dict[str, str]]:
            lines = [line for line in (self.folder / "jobs").read_text().splitlines() if f" Name={name} " in line]
            return [dict(field.split("=", 1) for field in line.split()) for line in lines]

        self.wait_until(lambda: len(records()) >= count, f"the records of {name}")
        return records()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + 60
        while not condition():
            if time.monotonic() > deadline:
                logs = "\n".join(path.read_text()[-2000:] for path in self.folder.glob("*.log"))
                raise TimeoutError(f"Gave up waiting for {what}.\n{logs}")
            time.sleep(0.1)

    def wait_until_idle(self) -> None:
        self.wait_until(lambda: set(self("sinfo", "--noheader", "--Node", "--format=%T").split()) == {"idle"}, "rest")

    @contextmanager
    def down(self, node: str) -> Iterator[None]:
        self("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=repair")
        try:
            yield
        finally:
            self("scontrol", "update", f"NodeName={node}", "State=RESUME")

    @contextmanager
    def busy(self, node: str) -> Iterator[None]:
        command = ["srun", "--job-name=other", f"--nodelist={node}", "--exclusive", "cat"]
        with subprocess.Popen(command, env=self.environment, stdin=subprocess.PIPE):
            self.wait_until(lambda: "other" in self("squeue", "--states=RUNNING", "--format=%j"), "the other job")
            yield


def inherited() -> list[str]:
    """Slurm's variables. The tests may themselves run on a cluster, which they must leave alone."""
    return [name for name in os.environ if name.startswith(("SLURM", "SRUN_", "SINFO_", "SQUEUE_", "SCONTROL_"))]


@contextmanager
def start(folder: Path, nodes: Mapping[str, str], partitions: Mapping[str, str]) -> Iterator[Cluster]:
    """`nodes` gives each node's GRES type, and `partitions` each one's nodes. The first partition is the default."""
    cluster, host = Cluster(folder), socket.gethostname().split(".")[0]
    port, *ports = _free_ports(1 + len(nodes))
    settings, gres = [_SETTINGS.format(host=host, port=port, folder=folder)], []
    (folder / "state").mkdir()
    for (node, card), port in zip(nodes.items(), ports, strict=True):
        (folder / "spool" / node).mkdir(parents=True)
        settings.append(f"NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=1 Gres=gpu:{card}:1")
        # Slurm ignores a GPU that has no device file.
        gres.append(f"NodeName={node} Name=gpu Type={card} File=/dev/null")
        cluster.equip(node, {})
    for position, (name, members) in enumerate(partitions.items()):
        settings.append(f"PartitionName={name} Nodes={members} Default={'NO' if position else 'YES'} State=UP")
    (folder / "slurm.conf").write_text("\n".join([*settings, ""]))
    (folder / "gres.conf").write_text("\n".join([*gres, ""]))
    (folder / "prolog").write_text(
        f'#!/bin/sh\nexec /bin/cat {shlex.quote(str(folder))}/"$SLURMD_NODENAME".variables\n'
    )
    (folder / "prolog").chmod(0o755)
    with ExitStack() as daemons:
        daemons.enter_context(_daemon(cluster, "slurmctld", "slurmctld"))
        for node in nodes:
            daemons.enter_context(_daemon(cluster, node, "slurmd", "-N", node))
        cluster.wait_until_idle()
        yield cluster


@contextmanager
def _daemon(cluster: Cluster, name: str, program: str, *arguments: str) -> Iterator[None]:
    with (cluster.folder / f"{name}.log").open("wb") as log:
        command = [shutil.which(program, path=_PATH), "-D", *arguments]
        process = subprocess.Popen(command, env=cluster.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
