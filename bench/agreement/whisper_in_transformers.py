"""What transformers makes of a Whisper folder. As a script, it answers the call in a JSON file."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import transformers


def load(folder: str) -> tuple[Any, Any, Any]:
    return (
        transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32),
        transformers.WhisperFeatureExtractor.from_pretrained(folder),
        transformers.WhisperTokenizer.from_pretrained(folder),
    )


def features_of(extractor: Any, audio: Any, **options: object) -> Any:
    rate = extractor.sampling_rate
    return extractor(audio, sampling_rate=rate, return_tensors="pt", **options).input_features


def greedy(folder: str, paths: Sequence[str]) -> list[dict[str, Any]]:
    """Each recording's tokens and text, and at each step the gap between the two best logits."""
    model, extractor, tokenizer = load(folder)
    results = []
    for path in paths:
        with torch.no_grad():
            encoded = model.model.encoder(features_of(extractor, soundfile.read(path, dtype="float32")[0]))
        output = model.generate(encoder_outputs=encoded, return_dict_in_generate=True, output_scores=True)
        tokens = output.sequences[0, -len(output.scores) :].tolist()
        best = torch.cat(output.scores).topk(2).values
        results.append(
            {
                "tokens": [token for token in tokens if token != model.generation_config.eos_token_id],
                "text": " ".join(tokenizer.decode(tokens, skip_special_tokens=True).split()),
                "gaps": (best[:, 0] - best[:, 1]).tolist(),
            }
        )
    return results


def generate(folder: str, cases: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A case is a `path` and options for `generate`. With `own_windows`, each window has its own features."""
    model, extractor, tokenizer = load(folder)
    results = []
    for case in cases:
        options = dict(case)
        audio = soundfile.read(options.pop("path"), dtype="float32")[0]
        is_long = len(audio) > extractor.n_samples
        features = features_of(extractor, audio, truncation=not is_long)
        if options.pop("own_windows", False):
            model._get_input_segment = lambda seek, audio=audio, **_: features_of(
                extractor, audio[int(seek[0]) * extractor.hop_length :]
            )
        options.setdefault("return_timestamps", is_long)
        output = model.generate(features, return_segments=True, **options)
        vars(model).pop("_get_input_segment", None)
        segments = [
            {
                "text": tokenizer.decode(segment["tokens"], skip_special_tokens=True).strip(),
                "start": round(float(segment["start"]), 3),
                "end": round(float(segment["end"]), 3),
            }
            for segment in output["segments"][0]
        ]
        results.append({"tokens": output["sequences"][0].tolist(), "segments": segments})
    return results


def tokenize(folder: str, texts: Sequence[str]) -> list[list[int]]:
    tokenizer = transformers.WhisperTokenizer.from_pretrained(folder)
    return [tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids for text in texts]


def train(folder: str, rows: Sequence[tuple[str, str]], steps: int, rate: float, decay: float) -> list[float]:
    """The mean loss per utterance of each AdamW step on one batch, as stapes logs it."""
    model, extractor, tokenizer = load(folder)
    tokenizer.set_prefix_tokens(language="en", task="transcribe")
    features = features_of(extractor, [soundfile.read(path, dtype="float32")[0] for path, _ in rows])
    # The model puts the start token in front by itself.
    labels = [torch.tensor(tokenizer(text).input_ids[1:]) for _, text in rows]
    padded = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
    model.model.encoder.embed_positions.requires_grad_(False)
    groups: list[dict[str, Any]] = [{"params": [], "weight_decay": value} for value in (decay, 0)]
    for name, weight in model.train().named_parameters():
        groups["bias" in name or "layer_norm" in name]["params"].append(weight)
    optimizer = torch.optim.AdamW(groups, lr=rate)
    losses = []
    for _ in range(steps):
        loss = model(input_features=features, labels=padded).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item() * float(np.mean([len(row) for row in labels])))
    return losses


def join(paths: Sequence[str], out: str) -> None:
    """Writes the recordings one after another."""
    parts = [soundfile.read(path, dtype="int16") for path in paths]
    soundfile.write(out, np.concatenate([samples for samples, _ in parts]), parts[0][1])


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    request = json.loads(Path(sys.argv[1]).read_text())
    calls: dict[str, Any] = {call.__name__: call for call in (greedy, generate, tokenize, train, join)}
    json.dump(calls[request.pop("call")](**request), sys.stdout)
