"""Starts jobs of several replicas: on this machine, or across two network namespaces of it."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import read_metrics

MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1")
ADDRESSES = ("192.0.2.1", "192.0.2.2")


def require(tool: str) -> None:
    if shutil.which(tool) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"there is no {tool}")


def mpirun(count: int) -> tuple[object, ...]:
    require("mpirun")
    return (*MPIRUN, "--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self,vader", "-n", count)


def assert_same_losses(got: Path, want: Path) -> None:
    ours, theirs = read_metrics(got), read_metrics(want)
    for key in ("step", "loss", "total_loss", "epoch", "audio_seconds"):
        assert [step[key] for step in ours] == pytest.approx([step[key] for step in theirs], rel=1e-4)


def logged_steps(out: Path) -> int:
    log = out / "metrics.jsonl"
    return log.read_text().count("\n") if log.exists() else 0


@contextlib.contextmanager
def running(*words: object, out: Path, steps: int) -> Iterator[subprocess.Popen[str]]:
    """Gives a job once it has logged that many steps, and ends it if the test does not."""
    with subprocess.Popen([str(word) for word in words], stderr=subprocess.PIPE, text=True) as job:
        try:
            while logged_steps(out) < steps:
                assert job.poll() is None, job.communicate()[1]
                time.sleep(0.01)
            yield job
        finally:
            job.terminate()


def children_of(process: int) -> list[int]:
    lists = Path(f"/proc/{process}/task").glob("*/children")
    return sorted(int(word) for children in lists for word in children.read_text().split())


def ip(*words: object) -> str:
    return subprocess.run(["ip", *map(str, words)], capture_output=True, text=True, check=True).stdout


@dataclass(frozen=True)
class Network:
    """Two hosts with one link between them, and no way out. mpirun and replica 0 are on the first."""

    hosts: tuple[str, str]
    agent: Path  # Stands in for ssh.

    def mpirun(self) -> tuple[object, ...]:
        settings = {
            "plm_rsh_agent": self.agent,
            "btl": "self,tcp",
            "btl_tcp_if_include": "link",
            "oob_tcp_if_include": "link",
            "rtc": "^hwloc",  # Two daemons on one machine would map the same address for their topologies.
        }
        options = [word for setting in settings.items() for word in ("--mca", *setting)]
        return ("ip", "netns", "exec", self.hosts[0], *MPIRUN, *options, "--host", ",".join(ADDRESSES))

    def set_link(self, state: str) -> None:
        ip("-n", self.hosts[1], "link", "set", "dev", "link", state)

    def processes(self, host: int, program: Path | None = None) -> list[int]:
        found = []
        for word in ip("netns", "pids", self.hosts[host]).split():
            with contextlib.suppress(OSError):
                if program in (None, Path(f"/proc/{word}/exe").readlink()):
                    found.append(int(word))
        return found

    def end_processes(self) -> None:
        for process in self.processes(0) + self.processes(1):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, 9)


@contextlib.contextmanager
def two_hosts(folder: Path) -> Iterator[Network]:
    require("mpirun")
    require("ip")
    first, second = hosts = (f"stapes-{os.getpid()}-a", f"stapes-{os.getpid()}-b")
    network = Network(hosts, folder / "agent")
    enter = f"TMPDIR={folder} exec ip netns exec {second} unshare --uts"
    network.agent.write_text(f'#!/bin/sh\nshift\n{enter} sh -c "hostname second; $*"\n')
    network.agent.chmod(0o755)
    with contextlib.ExitStack() as stack:
        try:
            for host in hosts:
                ip("netns", "add", host)
                stack.callback(ip, "netns", "delete", host)
            ip(
                "link",
                "add",
                "name",
                "link",
                "netns",
                first,
                "type",
                "veth",
                "peer",
                "name",
                "link",
                "netns",
                second,
            )
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
        stack.callback(network.end_processes)
        for host, address in zip(hosts, ADDRESSES, strict=True):
            ip("-n", host, "address", "add", f"{address}/24", "dev", "link")
            for device in ("lo", "link"):
                ip("-n", host, "link", "set", "dev", device, "up")
        yield network
