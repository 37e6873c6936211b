"""A tiny Whisper folder with seeded weights and a window of 1 s, and the cases that it is tried on."""

import json
import string
import wave
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

RECORDED = Path(__file__).with_name("recorded_whisper.json")
RATE, WIDTH, INNER, BINS, FRAMES, POSITIONS, LAYERS = 16000, 32, 48, 16, 50, 32, 2

MERGES = ["Ġ a", "t h", "Ġ th", "Ġth e", "o n", "Ġ on"]
TEXT = ["!", "Ġ", "A", ",", *string.ascii_lowercase, *(merge.replace(" ", "") for merge in MERGES)]
LANGUAGES = ["en", "zh", "de"]
CONTROLS = ["endoftext", "startoftranscript", *LANGUAGES, "translate", "transcribe", "startoflm"]
CONTROLS += ["startofprev", "nospeech", "notimestamps", *(f"{frame / 50:.2f}" for frame in range(FRAMES + 1))]
IDS = {name: len(TEXT) + index for index, name in enumerate(CONTROLS)}
SIZE = len(TEXT) + len(CONTROLS)

# Seconds of audio, and its transcript.
ROWS = [(0.3, "A cat!"), (1.0, "on the mat, a rat"), (0.62, "then"), (0.011, ""), (0.8, "one a day")]
LONG_SECONDS = 4.3
TRAINING = {"steps": 5, "rate": 1e-3, "decay": 0.1}
# A recording, options of `transcribe`, and the same for transformers.
CASES: list[tuple[str, list[str], dict[str, Any]]] = [
    ("0.wav", ["--language=German"], {"language": "de"}),
    ("2.wav", ["--language=zh", "--task=translate"], {"language": "zh", "task": "translate"}),
    ("1.wav", ["--timestamps"], {"return_timestamps": True}),
    ("0.wav", ["--beam=3"], {"num_beams": 3}),
    ("4.wav", ["--beam=5"], {"num_beams": 5}),
    ("long.wav", [], {}),
    ("long.wav", ["--beam=2"], {"num_beams": 2}),
]
# Keys of generation_config under which some windows of long.wav pass for silence.
WARY = {
    "language": "en",
    "condition_on_prev_tokens": True,
    "no_speech_threshold": 0.003,
    "logprob_threshold": -0.5,
}


def shapes() -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {
        "encoder.conv1.weight": (WIDTH, BINS, 3),
        "encoder.conv2.weight": (WIDTH, WIDTH, 3),
        "encoder.layer_norm.weight": (WIDTH,),
        "decoder.layer_norm.weight": (WIDTH,),
    }
    for side, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        for layer in (f"{side}.layers.{index}" for index in range(LAYERS)):
            found |= {f"{layer}.{name}_layer_norm.weight": (WIDTH,) for name in [*attentions, "final"]}
            found |= {f"{layer}.fc1.weight": (INNER, WIDTH), f"{layer}.fc2.weight": (WIDTH, INNER)}
            for part in ("q", "k", "v", "out"):
                found |= {f"{layer}.{name}.{part}_proj.weight": (WIDTH, WIDTH) for name in attentions}
    found |= {name[:-6] + "bias": shape[:1] for name, shape in found.items() if "k_proj" not in name}
    return found | {
        "encoder.embed_positions.weight": (FRAMES, WIDTH),
        "decoder.embed_positions.weight": (POSITIONS, WIDTH),
        "decoder.embed_tokens.weight": (SIZE, WIDTH),
    }


def write_weights(path: Path) -> None:
    """They are large, so that the tokens follow the audio, and seldom come close to a tie."""
    random = np.random.default_rng(2)
    weights = {}
    for name, shape in shapes().items():
        values = random.standard_normal(shape)
        if len(shape) == 1:
            values = 0.1 * values + name.endswith("weight")
        else:
            values *= {"embed_tokens": 0.6, "embed_positions": 2}.get(
                name.split(".")[-2], 1.5 / np.sqrt(np.prod(shape[1:]))
            )
        weights[f"model.{name}"] = values.astype(np.float32)
    # A timestamp then wins only by the rule that adds them up, and some transcripts end by themselves.
    embedding = weights["model.decoder.embed_tokens.weight"]
    embedding[IDS["notimestamps"] :] *= 0.45
    embedding[IDS["endoftext"]] *= 1.3
    save_file(weights, path, {"format": "pt"})


def write_folder(folder: Path) -> Path:
    folder.mkdir()
    ends = {f"{name}_token_id": IDS["endoftext"] for name in ("bos", "eos", "pad")}
    ends["decoder_start_token_id"] = IDS["startoftranscript"]
    config = {"model_type": "whisper", "vocab_size": SIZE, "d_model": WIDTH, "num_mel_bins": BINS, **ends}
    config |= {"max_source_positions": FRAMES, "max_target_positions": POSITIONS}
    for side in ("encoder", "decoder"):
        config |= {f"{side}_layers": LAYERS, f"{side}_attention_heads": 2, f"{side}_ffn_dim": INNER}
    generation = {
        **ends,
        "is_multilingual": True,
        "lang_to_id": {f"<|{code}|>": IDS[code] for code in LANGUAGES},
        "task_to_id": {task: IDS[task] for task in ("transcribe", "translate")},
        "forced_decoder_ids": [[1, None], [2, IDS["transcribe"]]],
        "no_timestamps_token_id": IDS["notimestamps"],
        "prev_sot_token_id": IDS["startofprev"],
        "suppress_tokens": [3, 9, *range(IDS["startoftranscript"], IDS["notimestamps"])],
        "begin_suppress_tokens": [1, IDS["endoftext"]],
        "max_initial_timestamp_index": 5,
        "max_length": POSITIONS,
    }
    files = {
        "config": config,
        "generation_config": generation,
        "preprocessor_config": {"feature_size": BINS, "chunk_length": 1},
        "vocab": {token: index for index, token in enumerate(TEXT)},
        "added_tokens": {f"<|{name}|>": index for name, index in IDS.items()},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES, ""]), encoding="utf-8")
    write_weights(folder / "model.safetensors")
    return folder


def write_chirps(path: Path, seconds: float, seed: int) -> None:
    random = np.random.default_rng(seed)
    count = round(seconds * RATE)
    hertz = np.repeat(random.uniform(100, 7000, count // 800 + 1), 800)[:count]
    signal = 0.3 * np.sin(2 * np.pi * np.cumsum(hertz) / RATE) + 0.003 * random.standard_normal(count)
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, RATE, 0, "NONE", ""))
        audio.writeframes((signal * 32767).astype("<i2").tobytes())


def write_corpus(folder: Path) -> Path:
    """ROWS as 0.wav, 1.wav and so on, with their manifest, and long.wav."""
    for index, (seconds, _) in enumerate(ROWS):
        write_chirps(folder / f"{index}.wav", seconds, index)
    write_chirps(folder / "long.wav", LONG_SECONDS, len(ROWS))
    lines = [f"{index}.wav\t{text}\n" for index, (_, text) in enumerate(ROWS)]
    (folder / "rows.tsv").write_text("".join(["PATH\tTRANSCRIPT\n", *lines]))
    return folder / "rows.tsv"
