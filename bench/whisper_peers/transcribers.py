"""Whisper in CTranslate2 and whisper.cpp, from samples to text, for peer_server.py.

    transcribers.py FRAMEWORK PRECISION MODEL FOLDER THREADS [WAV...]

FOLDER is what convert.py made of MODEL.
A step takes a beam's width and how many of the recordings to transcribe, one after another. The prompt asks
for English without timestamps, and there is no second try at a higher temperature.
"""

import ctypes
import json
import os
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import common
import numpy as np
import soundfile

Transcriber = Callable[[Any, int], str]
WINDOW, HOP, FRAMES = 400, 160, 3000
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def log_mel(samples: Any, filters: Any) -> Any:
    """CTranslate2 has no features of its own. These spend nothing on the silence that fills the window."""
    padded = np.pad(np.pad(samples, (0, WINDOW)), (WINDOW // 2, 0), mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:FRAMES]
    spectrum = np.fft.rfft(frames * common.hann())
    heard = np.log10(np.maximum(filters @ (spectrum.real**2 + spectrum.imag**2).T, 1e-10))
    features = np.full((1, len(filters), FRAMES), -10, np.float32)
    features[0, :, : len(frames)] = heard
    return (np.maximum(features, heard.max() - 8) + 4) / 4


def open_ctranslate2(source: Path, folder: Path, precision: str, threads: int) -> tuple[Transcriber, str]:
    import ctranslate2
    from tokenizers import Tokenizer

    kind = {"f32": "float32", "int8": "int8_float32"}[precision]
    model = ctranslate2.models.Whisper(str(folder / "ctranslate2"), compute_type=kind, intra_threads=threads)
    if model.compute_type != kind:
        sys.exit(f"it computes in {model.compute_type}, not in {kind}")
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    preprocessor = json.loads((source / "preprocessor_config.json").read_text())
    filters = np.array(preprocessor["mel_filters"], np.float32)

    def transcribe(samples: Any, beam: int) -> str:
        features = ctranslate2.StorageView.from_array(log_mel(samples, filters))
        (result,) = model.generate(features, [PROMPT], beam_size=beam)
        return str(tokenizer.decode(result.sequences_ids[0]))

    return transcribe, ctranslate2.__version__


def open_whisper_cpp(_source: Path, folder: Path, precision: str, threads: int) -> tuple[Transcriber, str]:
    # Built from source, the bindings look for their libraries in the folder where that was done.
    packages = Path(sysconfig.get_path("platlib"))
    for name in ("ggml-base", "ggml-cpu", "ggml", "whisper"):
        ctypes.CDLL(str(packages / f"lib{name}.so"), ctypes.RTLD_GLOBAL)
    import _pywhispercpp as api

    if "LLAMAFILE = 1" not in api.whisper_print_system_info():
        sys.exit("it lacks its fastest products; build pywhispercpp with CMAKE_ARGS=-DGGML_LLAMAFILE=ON")
    settings = api.whisper_context_default_params()
    settings.use_gpu, settings.flash_attn = False, os.environ["FLASH_ATTENTION"] == "1"
    context = api.whisper_init_from_file_with_params(str(folder / f"ggml-{precision}.bin"), settings)

    def transcribe(samples: Any, beam: int) -> str:
        strategy = api.WHISPER_SAMPLING_BEAM_SEARCH if beam > 1 else api.WHISPER_SAMPLING_GREEDY
        options = api.whisper_full_default_params(strategy)
        options.greedy, options.beam_search = {"best_of": 1}, {"beam_size": beam, "patience": -1.0}
        options.n_threads, options.temperature_inc = threads, 0
        options.no_timestamps = options.suppress_nst = True
        options.print_progress = False
        if api.whisper_full(context, options, samples, len(samples)) != 0:
            sys.exit("whisper_full failed")
        segments = range(api.whisper_full_n_segments(context))
        return b"".join(api.whisper_full_get_segment_text(context, index) for index in segments).decode()

    return transcribe, next(packages.glob("libwhisper.so.*.*")).name.removeprefix("libwhisper.so.")


def main(framework: str, precision: str, model: str, folder: str, threads: str, *paths: str) -> None:
    opener = {"ctranslate2": open_ctranslate2, "whisper.cpp": open_whisper_cpp}[framework]
    transcribe, version = opener(Path(model), Path(folder), precision, int(threads))
    recordings = [soundfile.read(path, dtype="float32")[0] for path in paths]
    texts: list[str] = []  # Each reply holds them as they are after its step.

    def step(beam: int, count: int) -> float:
        texts[:] = [transcribe(samples, beam).strip() for samples in recordings[:count]]
        return 0

    common.measure(framework, version, None, 0, step, texts=texts)


if __name__ == "__main__":
    main(*sys.argv[1:])
