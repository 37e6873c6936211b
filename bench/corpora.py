"""Writes a corpus of a million rows in each kind of manifest, in little time and space.

The rows are dev-clean's, over and over. Their audio is silent WAV of the true length, in sparse files, and
each repetition reaches it through a link of its own, so that no two rows have one path.
"""

import json
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from programs import REAL_LENGTHS

RATE = 16000
ROWS = 1_000_000


@dataclass(frozen=True)
class Row:
    name: str
    path: str
    seconds: float
    text: str


def write_silence(path: Path, seconds: float) -> None:
    size = 2 * round(seconds * RATE)
    fields = (b"RIFF", 36 + size, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data", size)
    with path.open("wb") as file:
        file.write(struct.pack("<4sI8sIHHIIHH4sI", *fields))
        file.truncate(44 + size)


def write_lines(path: Path, header: str, lines: Iterable[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        file.write(header)
        file.writelines(f"{line}\n" for line in lines)
    return path


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        lines = (line.split("\t") for line in REAL_LENGTHS.read_text().splitlines()[1:])
        self.originals = [(Path(path).stem, float(seconds), text) for path, seconds, text in lines]
        self.repetitions = -(-ROWS // len(self.originals))
        chapter = folder / "chapter"
        write_lines(
            chapter / "all.trans.txt", "", (f"{name} {text.upper()}" for name, _, text in self.originals)
        )
        for name, seconds, _ in self.originals:
            write_silence(chapter / f"{name}.wav", seconds)
        (folder / "clips").mkdir()
        for repetition in range(self.repetitions):
            (folder / f"clips/train-other-{repetition:05}").symlink_to(chapter)

    def rows(self) -> Iterator[Row]:
        for repetition in range(self.repetitions):
            for name, seconds, text in self.originals:
                yield Row(
                    f"{repetition}-{name}", f"clips/train-other-{repetition:05}/{name}.wav", seconds, text
                )

    def table(self, name: str, header: str, line_of: Callable[[Row], str]) -> Path:
        return write_lines(self.folder / name, header, map(line_of, self.rows()))

    def tensorflowasr(self) -> Path:
        header = "PATH\tDURATION\tTRANSCRIPT\n"
        return self.table("rows.tsv", header, lambda row: f"{row.path}\t{row.seconds}\t{row.text}")

    def nemo(self) -> Path:
        return self.table(
            "rows.json",
            "",
            lambda row: json.dumps({"audio_filepath": row.path, "duration": row.seconds, "text": row.text}),
        )

    def common_voice(self) -> Path:
        header = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccents\tlocale\tsegment\n"
        return self.table(
            "rows.tsv",
            header,
            lambda row: f"{'0f' * 64}\t{row.path.removeprefix('clips/')}\t{row.text}\t2\t0\t\t\t\ten\t",
        )

    def deepspeech(self) -> Path:
        header = "wav_filename,wav_filesize,transcript\n"
        return self.table(
            "rows.csv", header, lambda row: f"{row.path},{row.seconds * 2 * RATE:.0f},{row.text}"
        )

    def kaldi(self) -> Path:
        self.table("kaldi/text", "", lambda row: f"{row.name} {row.text}")
        self.table("kaldi/wav.scp", "", lambda row: f"{row.name} ../{row.path}")
        return self.folder / "kaldi"

    def kaldi_with_segments(self) -> Path:
        """A recording for every 200 rows."""
        write_silence(self.folder / "hour.wav", 3600)
        recordings = (f"r{index} ../hour.wav" for index in range(ROWS // 100))
        segments = (
            f"{row.name} r{index // 200} {index % 200 * 17} {index % 200 * 17 + row.seconds:.3f}"
            for index, row in enumerate(self.rows())
        )
        write_lines(self.folder / "segmented/wav.scp", "", recordings)
        write_lines(self.folder / "segmented/segments", "", segments)
        return self.table("segmented/text", "", lambda row: f"{row.name} {row.text}").parent

    def librispeech(self) -> Path:
        return self.folder / "clips"


KINDS: dict[str, Callable[[Corpus], Path]] = {
    "TensorFlowASR": Corpus.tensorflowasr,
    "NeMo": Corpus.nemo,
    "Common Voice": Corpus.common_voice,
    "DeepSpeech": Corpus.deepspeech,
    "Kaldi": Corpus.kaldi,
    "Kaldi with segments": Corpus.kaldi_with_segments,
    "LibriSpeech": Corpus.librispeech,
}
