"""What transformers makes of a wav2vec2 folder and a manifest of PATH and TRANSCRIPT, as JSON.

score FOLDER MANIFEST             each row alone: its loss, tokens and text
train FOLDER MANIFEST SETTINGS    steps on all the rows at once, which must be of one length
"""

import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import soundfile
import torch
import transformers


def read_rows(processor: Any, manifest: Path) -> list[tuple[Any, list[int]]]:
    """Each row's normalised samples and its labels."""
    is_upper = any(token.isupper() for token in processor.tokenizer.get_vocab() if len(token) == 1)
    rows = []
    for line in manifest.read_text().splitlines()[1:]:
        path, text = line.split("\t")
        samples, rate = soundfile.read(manifest.parent / path, dtype="float32")
        values = processor.feature_extractor(samples, sampling_rate=rate, return_tensors="pt").input_values
        rows.append((values, processor.tokenizer(text.upper() if is_upper else text).input_ids))
    return rows


def load(folder: Path, **changes: Any) -> tuple[Any, Any]:
    model, notes = transformers.AutoModelForCTC.from_pretrained(folder, output_loading_info=True, **changes)
    if any(not name.endswith("masked_spec_embed") for name in notes["missing_keys"]):
        raise ValueError(f"transformers does not find {notes['missing_keys']}")
    return model, transformers.AutoProcessor.from_pretrained(folder)


def summed_loss(model: Any, logits: Any, labels: list[list[int]]) -> float:
    scores = logits.detach().log_softmax(-1).transpose(0, 1)
    flat, counts = torch.tensor(list(itertools.chain(*labels))), [len(row) for row in labels]
    frames, blank = [len(scores)] * len(labels), model.config.pad_token_id
    return float(torch.nn.functional.ctc_loss(scores, flat, frames, counts, blank, reduction="sum"))


def score(folder: Path, manifest: Path) -> list[dict[str, Any]]:
    model, processor = load(folder)
    results = []
    for values, labels in read_rows(processor, manifest):
        start = time.perf_counter()
        with torch.inference_mode():
            logits = model(values).logits
        seconds = time.perf_counter() - start
        best, top = logits[0].argmax(-1).tolist(), logits[0].topk(2).values
        tokens = [token for token, _ in itertools.groupby(best) if token != model.config.pad_token_id]
        spoken = [
            token
            for token in tokens
            if token not in processor.tokenizer.all_special_ids
            or token == processor.tokenizer.word_delimiter_token_id
        ]
        results.append(
            {
                "loss": summed_loss(model, logits, [labels]),
                "tokens": tokens,
                "text": " ".join(processor.tokenizer.decode(spoken, group_tokens=False).split()),
                "least_margin": float((top[:, 0] - top[:, 1]).min()),
                "seconds": seconds,
            }
        )
    return results


def add_lora(model: Any, lora: dict[str, Any]) -> Any:
    """Its first factors come from a file, so that both sides start alike."""
    import peft
    from safetensors.torch import load_file

    config = peft.LoraConfig(r=lora["rank"], lora_alpha=lora["alpha"], target_modules=lora["layers"])
    model = peft.inject_adapter_in_model(config, model)
    factors = load_file(lora["factors"])
    for name, parameter in model.named_parameters():
        if ".lora_" in name:
            parameter.data = factors[name.replace(".default", "")]
    return model


def train(folder: Path, manifest: Path, settings: dict[str, Any]) -> list[dict[str, float]]:
    """As the Trainer would: it spares biases and norms from decay, and clips before each step."""
    model, processor = load(folder, **settings["config"])
    model.to(getattr(torch, settings.get("dtype", "float32")))
    if "lora" in settings:
        model = add_lora(model, settings["lora"])
    if "feature_extractor" in settings.get("freeze", []):
        model.freeze_feature_encoder()
    groups: list[dict[str, Any]] = [
        {"params": [], "weight_decay": settings["weight_decay"]},
        {"params": [], "weight_decay": 0},
    ]
    for name, parameter in model.named_parameters():
        parameter.requires_grad |= any(part in name for part in settings.get("trainable", []))
        if parameter.requires_grad:
            groups["bias" in name or "norm" in name]["params"].append(parameter)
    optimizer = torch.optim.AdamW(groups, settings["learning_rate"], fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, settings["warmup_steps"], settings["total_steps"]
    )

    rows = read_rows(processor, manifest)
    values, labels = torch.cat([values for values, _ in rows]), [labels for _, labels in rows]
    padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in labels], True, -100)
    model.train()
    steps = []
    for _ in range(settings["steps"]):
        start, rate = time.perf_counter(), schedule.get_last_lr()[0]
        output = model(values.to(model.dtype), labels=padded)
        output.loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings["clip"])
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        seconds = time.perf_counter() - start
        loss = summed_loss(model, output.logits, labels) / len(rows)
        steps.append({"loss": loss, "gradient_norm": float(norm), "learning_rate": rate, "seconds": seconds})
    return steps


if __name__ == "__main__":
    paths = [Path(word) for word in sys.argv[2:4]]
    json.dump(
        score(*paths) if sys.argv[1] == "score" else train(paths[0], paths[1], json.loads(sys.argv[4])),
        sys.stdout,
    )
