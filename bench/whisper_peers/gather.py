"""Fills a folder with the two models, whisper-base in its peers' formats, and recordings as WAV files.

    gather.py FOLDER [RECORDING...]

It runs in the peers' Python, and makes only the models that are not there yet.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import soundfile
from ggml_file import PRECISIONS, write_ggml_file


def download(name: str, folder: Path) -> None:
    from huggingface_hub import snapshot_download

    snapshot_download(f"openai/{name}", local_dir=folder, allow_patterns=["*.json", "*.txt", "*.safetensors"])


def convert_for_ctranslate2(model: Path, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(model)).convert(str(folder), quantization="float32", force=True)


def provide(path: Path, make: Callable[[Path], None]) -> None:
    if not path.exists():
        unfinished = path.with_name(f"{path.name}.part")
        make(unfinished)
        unfinished.rename(path)


def main(folder: Path, *recordings: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("whisper-tiny", "whisper-base"):
        provide(folder / name, partial(download, name))
    provide(folder / "ctranslate2", partial(convert_for_ctranslate2, folder / "whisper-base"))
    for precision in PRECISIONS:
        provide(
            folder / f"ggml-{precision}.bin", partial(write_ggml_file, folder / "whisper-base", precision)
        )
    for recording in recordings:
        soundfile.write(folder / f"{recording.stem}.wav", *soundfile.read(recording, dtype="int16"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
