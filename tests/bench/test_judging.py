"""The benchmark gives a peer its best mode, and calls a miss a miss."""

from dataclasses import dataclass, field
from typing import Any

from machine import BenchmarkError
from parts.whisper import AGREEMENT_BAR, agreement
from peers import Contest, Mode
from report import Report

MODES = [Mode("torch", "eager"), Mode("torch", "compile"), Mode("jax", "jit")]


@dataclass(eq=False)
class ScriptedPeer:
    mode: Mode
    seconds: float
    reply: dict[str, Any] = field(default_factory=lambda: {"resident_bytes": 1, "version": "1"})
    is_running: bool = True

    def stop(self) -> None:
        self.is_running = False


def hold_contest(model: str, times: dict[str, float]) -> tuple[str, list[str]]:
    """Gives the winner, and the modes that were started but have no time."""
    started = []

    def start(mode: Mode) -> ScriptedPeer:
        if mode.name not in times:
            raise BenchmarkError("it does not load")
        started.append(ScriptedPeer(mode, times[mode.name]))
        return started[-1]

    contest = Contest(model, start, lambda peer: peer.seconds)
    winner = contest.run(MODES)
    assert [peer for peer in started if peer.is_running] == [winner]
    return winner.mode.name, [mode.name for mode in contest.failures]


def test_the_fastest_combination_wins() -> None:
    times = {
        "torch-eager + tcmalloc": 3.0,
        "torch-eager + torchaudio + tcmalloc": 3.1,
        "torch-eager + onednn + tcmalloc": 2.9,
        "torch-compile + tcmalloc": 2.6,
        "torch-compile + torchaudio + tcmalloc": 2.5,
        "torch-compile + torchaudio + onednn + tcmalloc": 2.4,
        "torch-compile + torchaudio + onednn": 2.3,
        "jax-jit + tcmalloc": 5.0,
    }
    assert hold_contest("rnnt", times) == ("torch-compile + torchaudio + onednn", [])
    close_jax = {"jax-jit + tcmalloc": 2.6, "jax-jit": 2.0}
    assert hold_contest("rnnt", times | close_jax) == ("jax-jit", [])


def test_a_mode_that_fails_is_reported() -> None:
    times = {"torch-eager + tcmalloc": 1.0, "torch-eager": 2.0, "jax-jit + tcmalloc": 3.0}
    failures = ["torch-eager + onednn + tcmalloc", "torch-compile + tcmalloc"]
    assert hold_contest("deepspeech2", times) == ("torch-eager + tcmalloc", failures)


def test_rounding_meets_no_bar() -> None:
    report = Report()
    assert report.at_least("speed", 2.0, 2.0, "{:.1f}x") == "2.0x (at least 2.0x)"
    assert report.at_least("speed", 1.99, 2.0, "{:.1f}x") == "2.0x (at least 2.0x: missed)"
    assert report.at_most("share", 0.51, 0.5, "{:.0%}") == "51% (at most 50%: missed)"
    assert report.misses == [
        "speed is 2.0x, and must be at least 2.0x",
        "share is 51%, and must be at most 50%",
    ]


def test_a_peer_that_skips_a_recording_does_not_agree() -> None:
    ours = ["He could wait no longer.", "K-L-M-U-5274.", "Enter 78."]
    assert agreement(ours, ["he could wait no longer", "KLMU 5274", "Enter 78"]) == 1
    assert agreement(ours, [ours[0], "", ours[2]]) < AGREEMENT_BAR
