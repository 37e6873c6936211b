"""whisper-base, transcribing one recording after another, beside CTranslate2 and whisper.cpp."""

import difflib
import re
import runpy
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agreement import download, read_an4
from contenders import RATE
from machine import ROOT, SHARED, run
from peers import CACHE, Contest, Mode, Peer
from report import Report, median_and_range

from parts import Setup, note_failures

PEER_SCRIPTS, FILES = ROOT / "bench/whisper_peers", CACHE / "whisper"
ENGLISH = "--set=model_config.generation_config.language=en"
BEAMS, SPEED_BAR = (1, 5), 1.2
AN4_ROWS = 3
# The peers' beams differ in their rules, and whisper.cpp keeps its keys and values in f16.
AGREEMENT_BAR = 0.9

MKL, ONEDNN = {"CT2_USE_MKL": "1"}, {"CT2_USE_MKL": "0"}
SETTINGS = {
    "ctranslate2": {
        "onednn": ONEDNN,
        "onednn-avx512": ONEDNN | {"CT2_FORCE_CPU_ISA": "AVX512"},
        "mkl": MKL,
        "mkl-packed": MKL | {"CT2_USE_EXPERIMENTAL_PACKED_GEMM": "1"},
    },
    "whisper.cpp": {"flash": {"FLASH_ATTENTION": "1"}, "plain": {"FLASH_ATTENTION": "0"}},
}
LOWER_PRECISIONS = {"ctranslate2": ["int8"], "whisper.cpp": ["f16", "q8_0", "q4_0"]}


def convert(setup: Setup, model: Path) -> list[Path]:
    """Puts the peers' models in FILES, and gives the recordings, the longest first."""
    sources = [*(SHARED / "librispeech/audio").glob("*.flac")]
    sources += [audio for (audio, _), _ in read_an4("dev")[:AN4_ROWS]]
    run(setup.peers.python, "-B", PEER_SCRIPTS / "convert.py", model, FILES, *sources)
    return sorted((FILES / f"{source.stem}.wav" for source in sources), key=lambda path: -path.stat().st_size)


def agreement(ours: list[str], theirs: list[str]) -> float:
    """The share of their letters and digits that the transcripts have in common."""
    first, second = (re.sub(r"[^\w\n]", "", "\n".join(texts).lower()) for texts in (ours, theirs))
    return difflib.SequenceMatcher(None, first, second, autojunk=False).ratio()


def time_peer(peer: Peer, beam: int, count: int) -> float:
    seconds = peer.step(beam, count)
    time.sleep(0.2)  # Until its threads have stopped spinning.
    return seconds


@dataclass(frozen=True)
class Race:
    setup: Setup
    report: Report
    model: Path
    recordings: list[Path]
    folder: Path

    def start(self, mode: Mode, precision: str, beam: int) -> Peer:
        """Gives a peer that is warmed up."""
        needs_help = (mode.framework, precision) == ("whisper.cpp", "f32")
        peer = self.setup.peers.serve(
            mode,
            PEER_SCRIPTS / "transcribers.py",
            *(mode.framework, precision, self.model, FILES, self.setup.threads, *self.recordings),
            preload=str(self.folder / "f32_convolution.so") if needs_help else "",
            OPENBLAS_NUM_THREADS="1",  # NumPy's threads would spin beside the peer's.
            **SETTINGS[mode.framework][mode.execution],
        )
        time_peer(peer, beam, 1)
        return peer

    def best_of(self, framework: str, beam: int) -> Peer:
        has_avx512 = "avx512bw" in Path("/proc/cpuinfo").read_text()
        modes = [Mode(framework, name) for name in SETTINGS[framework] if has_avx512 or "avx512" not in name]
        contest = Contest(
            f"beam {beam}", lambda mode: self.start(mode, "f32", beam), lambda peer: time_peer(peer, beam, 1)
        )
        peer = contest.run(modes)
        note_failures(self.report, contest)
        self.report.figures[f"beam {beam}"]["trials"] |= contest.figures()
        for mode, trial in contest.trials.items():
            row = {
                "Beam": str(beam),
                "Mode": mode.name,
                "Version": trial.version,
                "s": f"{trial.seconds:.2f}",
            }
            self.report.add_row("The peers' trials in f32, on the longest recording:", row)
        return peer

    def add_result(self, beam: int, peer: Peer, precision: str, times: list[float]) -> float:
        """Gives stapes' speed over the peer's."""
        figures, name = self.report.figures[f"beam {beam}"], f"{peer.mode.name}, {precision}"
        ratio: float = statistics.median(times) / statistics.median(figures["stapes"]["rounds"])
        ours, theirs = figures["stapes"]["texts"], peer.reply["texts"]
        figures[name] = {"rounds": times, "texts": theirs, "ratio": ratio}
        share = agreement(ours, theirs)
        what = f"the agreement of {name} and stapes, with a beam of {beam},"
        row = {
            "Beam": str(beam),
            "Peer": name,
            "s": median_and_range(times),
            "stapes' speed over it": f"{ratio:.2f}x",
            "Same texts": f"{sum(map(str.__eq__, ours, theirs))} of {len(ours)}",
            "Agreement": self.report.at_least(what, share, AGREEMENT_BAR, "{:.0%}")
            if precision == "f32"
            else f"{share:.0%}",
        }
        self.report.add_row("Each peer in its best mode, and at lower precisions:", row)
        return ratio

    def hold(self, beam: int, recognizer: Any, samples: list[Any]) -> None:
        figures = self.report.figures[f"beam {beam}"] = {"trials": {}}
        rounds: dict[Peer, list[float]] = {self.best_of(framework, beam): [] for framework in SETTINGS}
        recognizer.transcribe(samples[0])
        ours: list[float] = []
        for _ in range(self.setup.rounds):
            start = time.perf_counter()
            texts = [recognizer.transcribe(recording).text.strip() for recording in samples]
            ours.append(time.perf_counter() - start)
            for peer, times in rounds.items():
                times.append(time_peer(peer, beam, len(samples)))
        figures["stapes"] = {"rounds": ours, "texts": texts}
        ratios = {}
        for peer, times in rounds.items():
            ratios[peer] = self.add_result(beam, peer, "f32", times)
            peer.stop()
            for precision in LOWER_PRECISIONS[peer.mode.framework]:
                lower = self.start(peer.mode, precision, beam)
                self.add_result(beam, lower, precision, [time_peer(lower, beam, len(samples))])
                lower.stop()
        fastest = min(ratios, key=ratios.__getitem__)
        what = f"whisper-base's speed over the fastest peer's, with a beam of {beam},"
        row = {
            "Beam": str(beam),
            "stapes": median_and_range(ours),
            "Fastest peer": fastest.mode.name,
            "Its time": median_and_range(rounds[fastest]),
            "Ratio": self.report.at_least(what, ratios[fastest], SPEED_BAR, "{:.2f}x"),
        }
        seconds = sum(map(len, samples)) / RATE
        self.report.add_row(
            f"whisper-base in f32 on {len(samples)} recordings of {seconds:.0f} s, in s:", row
        )


def measure(setup: Setup, report: Report) -> None:
    model = download(setup, "openai/whisper-base")
    race = Race(setup, report, model, convert(setup, model), setup.compiler.new_folder())
    run(
        "cc", "-shared", "-fPIC", PEER_SCRIPTS / "f32_convolution.c", "-o", race.folder / "f32_convolution.so"
    )
    shipped = setup.compiler.compile_cold("base", model, ENGLISH, "--emit=library", "--json")
    report.figures["compile_seconds"] = shipped.cold_seconds
    client = runpy.run_path(str(ROOT / "examples/client.py"))
    samples = [client["read_wav"](recording, RATE) for recording in race.recordings]
    for beam in BEAMS:
        options = client["Options"](threads=setup.threads, beam=beam)
        with client["Recognizer"](shipped.path / "lib/libbase.so", options) as recognizer:
            race.hold(beam, recognizer, samples)
