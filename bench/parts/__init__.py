"""The benchmark's parts. Each has a function `measure(setup, report)`."""

from dataclasses import dataclass

from contenders import Workload
from peers import Contest, Peers
from programs import Compiler
from report import Report


@dataclass(frozen=True)
class Setup:
    compiler: Compiler
    peers: Peers
    models: list[str]
    workload: Workload
    rounds: int
    epoch_batches: int
    threads: int
    peak_gflops: float


def note_failures(report: Report, contest: Contest) -> None:
    """The mode that did not run may be the fastest."""
    report.misses += [f"{mode.name} did not run {contest.model}" for mode in contest.failures]
