import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import icsl_jax
from tests import commands

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.socket,cred_expire=5
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=off
"""


@pytest.fixture(scope="session")
def long_config(shallow_config):
    """It runs for long enough to be interrupted."""
    return shallow_config | {"train.epochs": 200}


@pytest.fixture(scope="session")
def long_run(long_config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    icsl_jax.train(long_config, folder)
    return folder


@pytest.fixture
def slurm(monkeypatch):
    """A real cluster of one node, on loopback, in which an urgent job preempts the others."""
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    daemons = [shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd")]
    if not all(daemons) or not shutil.which("sbatch"):
        pytest.skip("needs munge, slurmctld, slurmd and Slurm's commands")
    with ExitStack() as stack:
        # A socket's path must be shorter than pytest's are.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        ports = [commands.free_address().partition(":")[2] for _ in range(2)]
        host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        conf = SLURM_CONF.format(folder=folder, ports=ports, host=host, user=user)
        (folder / "slurm.conf").write_text(conf)
        (folder / "munge.key").write_bytes(os.urandom(1024))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.kill)
            return process

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munge = start(daemons[0], "-F", "--force", f"--socket={folder}/munge.socket", *files)
        commands.wait_until((folder / "munge.socket").exists, munge)
        controller = start(daemons[1], "-D")
        start(daemons[2], "-D")
        stack.callback(subprocess.run, ["scancel", "--signal=KILL", "--full", f"--user={user}"])
        commands.wait_until(lambda: subprocess.getoutput("sinfo -ho %t") == "idle", controller)
        yield
