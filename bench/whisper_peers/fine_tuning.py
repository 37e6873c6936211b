"""A step of fine-tuning Whisper with transformers, from samples to new weights, for peer_server.py.

fine_tuning.py eager|compile MODEL MANIFEST THREADS LEARNING_RATE WEIGHT_DECAY
"""

import sys
from pathlib import Path
from typing import Any

import common
import soundfile
import torch
import transformers
from torch._dynamo.utils import counters

WINDOW, HOP, SAMPLES = 400, 160, 480000


def log_mel(audio: Any, filters: Any) -> Any:
    """As WhisperFeatureExtractor's, without its copies to and from NumPy."""
    padded = torch.nn.functional.pad(audio, (0, SAMPLES - audio.shape[1]))
    spectrum = torch.stft(padded, WINDOW, HOP, window=torch.hann_window(WINDOW), return_complex=True)[
        ..., :-1
    ]
    features = (filters @ (spectrum.real**2 + spectrum.imag**2)).clamp(min=1e-10).log10()
    return (torch.maximum(features, features.amax(dim=(1, 2), keepdim=True) - 8) + 4) / 4


def main(mode: str, folder: str, manifest: str, threads: str, learning_rate: str, decay: str) -> None:
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    processor = transformers.WhisperProcessor.from_pretrained(folder, language="en", task="transcribe")
    filters = torch.from_numpy(processor.feature_extractor.mel_filters.T).float()
    rows = [line.split("\t") for line in Path(manifest).read_text().splitlines()[1:]]
    paths = [Path(manifest).with_name(name) for name, _ in rows]
    audio = torch.stack([torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in paths])
    # The model puts the first token back.
    labels = torch.tensor(processor.tokenizer([text for _, text in rows]).input_ids)[:, 1:].contiguous()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="sdpa"
    ).train()
    model.model.encoder.embed_positions.requires_grad_(False)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    adamw = torch.optim.AdamW(weights, float(learning_rate), weight_decay=float(decay), fused=True)
    if mode == "compile":
        model.compile()
    losses: list[float] = []  # Of an utterance, as stapes logs them.

    def step() -> float:
        loss = model(input_features=log_mel(audio, filters), labels=labels, use_cache=False).loss
        loss.backward()
        adamw.step()
        adamw.zero_grad()
        losses.append(loss.item() * labels.shape[1])
        return losses[-1]

    version = f"{torch.__version__}, transformers {transformers.__version__}"
    common.measure("pytorch", version, None, 0, step, losses=losses, compilations=counters["stats"])


if __name__ == "__main__":
    main(*sys.argv[1:])
