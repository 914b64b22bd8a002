"""Three hosts and a real SLURM on this machine, in network namespaces with no way out."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

PROGRAMS = Path(sys.executable).parent
CHECKOUT = Path(__file__).parents[1]
HOSTS = ("node1", "node2", "node3")
NEEDED = ("ip", "munged", "slurmd", "slurmctld", "sbatch", "orterun")
PACKAGES = "iproute2 slurm-wlm munge libpmix-dev openmpi-bin"
PATH = f"{PROGRAMS}:/usr/sbin:/usr/bin:/sbin:/bin"
# The system's own, which the wheel in our environment would otherwise win over.
OPEN_MPI = {"MPI4PY_LIBMPI": "libmpi.so.40"}
ORDINARY_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]

SLURM = """\
ClusterName=testbed
SlurmctldHost=node1(10.77.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
TmpFS={folder}/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MailProg=/bin/true
MinJobAge=3600
ReturnToService=2
KillWait=5
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=node[1-3] NodeAddr=10.77.0.[1-3] CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def obstacle() -> str | None:
    """Why this machine cannot have a testbed."""
    if os.geteuid() != 0:
        return "the test hosts need root"
    if not all(shutil.which(program, path=PATH) for program in NEEDED):
        return f"the test hosts need Debian's {PACKAGES}"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "this machine allows no namespaces"
    return None


def until(condition: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.1)


class Testbed:
    def __init__(self, folder: Path) -> None:
        self.folder, self._prefix = folder, f"spkrec{os.getpid()}"
        self.home = folder / "home"  # which all hosts and users share

    def on(self, host: str, *words: object, env: Mapping[str, str] = {}) -> list[str]:
        """The command that runs the words there, with a fresh environment."""
        settings = [f"{name}={value}" for name, value in env.items()]
        return [str(self.folder / "rsh"), host, shlex.join(["env", *settings, *map(str, words)])]

    def output(self, *words: object, env: Mapping[str, str] = {}) -> str:
        return subprocess.check_output(self.on(HOSTS[0], *words, env=env), text=True).strip()

    def mpiexec(self, library: str, *words: object) -> list[str]:
        """One rank on each host."""
        hostfile, rsh = self.folder / "hostfile", self.folder / "rsh"
        if library == "MPICH":
            launcher = ["mpiexec", "-launcher", "ssh", "-launcher-exec", rsh, "-f", hostfile]
        else:
            launcher = ["mpirun.openmpi", "--allow-run-as-root", "--hostfile", hostfile]
            launcher += ["--mca", "plm_rsh_agent", rsh, "--mca", "plm_rsh_no_tree_spawn", "1"]
            launcher += ["--map-by", "node", "--bind-to", "none", "-x", "MPI4PY_LIBMPI"]
        environment = {} if library == "MPICH" else OPEN_MPI
        return self.on(HOSTS[0], *launcher, "-n", 3, PROGRAMS / "spkrec", *words, env=environment)

    def state(self, job: str) -> str:
        return self.output("squeue", "--noheader", "--states=all", f"--job={job}", "--format=%T")

    def processes(self, host: str) -> list[int]:
        return list(map(int, self._ip(f"netns pids {self._prefix}{host}").split()))

    def link(self, host: str, state: str) -> None:
        self._ip(f"-n {self._prefix}switch link set {host} {state}")

    def _ip(self, words: str) -> str:
        return subprocess.check_output(["ip", *words.split()], text=True, env={"PATH": PATH})

    def start_hosts(self) -> None:
        switch, names = f"{self._prefix}switch", ["127.0.0.1 localhost"]
        self._ip(f"netns add {switch}")
        self._ip(f"-n {switch} link add hub up type bridge")
        for number, host in enumerate(HOSTS, 1):
            self._ip(f"netns add {(own := self._prefix + host)}")
            self._ip(
                f"-n {switch} link add {host} up master hub type veth peer name eth0 netns {own}"
            )
            self._ip(f"-n {own} address add 10.77.0.{number}/24 dev eth0")
            for device in ("eth0", "lo"):
                self._ip(f"-n {own} link set {device} up")
            names.append(f"10.77.0.{number} {host}")
            (self.folder / host).mkdir()
        self.home.mkdir()
        self.home.chmod(0o777)
        (self.folder / "hosts").write_text("\n".join(names) + "\n")
        (self.folder / "hostfile").write_text("\n".join(HOSTS) + "\n")
        (self.folder / "rsh").write_text(self._remote_shell())
        (self.folder / "rsh").chmod(0o755)

    def start_slurm(self) -> None:
        (self.folder / "slurm.conf").write_text(SLURM.format(folder=self.folder))
        # slurmd fails to detect cgroups inside a namespace, so this names some that it never uses.
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (key := self.folder / "munge.key").write_bytes(os.urandom(128))
        key.chmod(0o600)
        files = [
            f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "log", "seed")
        ]
        daemons = [self.on(HOSTS[0], "munged", f"--socket={self.folder}/munge.socket", *files)]
        daemons += [self.on(HOSTS[0], "slurmctld"), *(self.on(one, "slurmd") for one in HOSTS)]
        for daemon in daemons:
            subprocess.run(daemon, check=True)
        until(lambda: self.output("sinfo", "--noheader", "--states=idle", "--format=%D") == "3", 30)

    def stop(self) -> None:
        for host in (*HOSTS, "switch"):
            with suppress(subprocess.CalledProcessError):
                for process in self.processes(host):
                    with suppress(ProcessLookupError):
                        os.kill(process, signal.SIGKILL)
                self._ip(f"netns delete {self._prefix}{host}")

    def _remote_shell(self) -> str:
        """In place of ssh. The host has its own name, shared memory and view of the files."""
        mounts = [f"mount --bind {self.folder}/hosts /etc/hosts", "mount -t tmpfs shm /dev/shm"]
        # Where Python lies in root's home, the host's /root is an open one that holds nothing else.
        if (python := Path(sys.base_prefix)).is_relative_to(
            "/root"
        ) and not CHECKOUT.is_relative_to("/root"):
            (self.folder / "python").mkdir()
            mounts += [
                f"mount --bind {python} {self.folder}/python",
                "mount -t tmpfs -o mode=755 home /root",
            ]
            mounts += [f"mkdir -p {python}", f"mount --bind {self.folder}/python {python}"]
        settings = f"PATH={PATH} HOME={self.home} SLURM_CONF={self.folder}/slurm.conf LANG=C.UTF-8"
        inside = " && ".join(["hostname $0", *mounts, f"cd {self.home}", 'exec bash -c "$*"'])
        return (
            "#!/bin/bash\nwhile [[ $1 == -* ]]; do shift; done\n"
            f"exec env -i {settings} ip netns exec {self._prefix}$1 unshare --uts --ipc "
            f'bash -c {shlex.quote(inside)} "$@"\n'
        )


@contextmanager
def started() -> Iterator[Testbed]:
    with TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        testbed = Testbed(Path(scratch))
        try:
            testbed.start_hosts()
            testbed.start_slurm()
            yield testbed
        finally:
            testbed.stop()
