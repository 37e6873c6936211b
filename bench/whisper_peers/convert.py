"""Fills a folder with a Whisper model in its peers' formats, and with recordings as WAV files.

    convert.py MODEL FOLDER [RECORDING...]

It runs in the peers' Python, and makes only the models that are not there yet.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import soundfile
from ggml_file import PRECISIONS, write_ggml_file


def convert_for_ctranslate2(model: Path, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(model)).convert(str(folder), quantization="float32", force=True)


def provide(path: Path, make: Callable[[Path], None]) -> None:
    if not path.exists():
        unfinished = path.with_name(f"{path.name}.part")
        make(unfinished)
        unfinished.rename(path)


def main(model: Path, folder: Path, *recordings: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    provide(folder / "ctranslate2", partial(convert_for_ctranslate2, model))
    for precision in PRECISIONS:
        provide(folder / f"ggml-{precision}.bin", partial(write_ggml_file, model, precision))
    for recording in recordings:
        soundfile.write(folder / f"{recording.stem}.wav", *soundfile.read(recording, dtype="int16"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
