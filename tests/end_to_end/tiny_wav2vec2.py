"""Two tiny wav2vec2 folders with seeded weights, and how each is fine-tuned."""

import json
import wave
from pathlib import Path
from typing import Any

import numpy as np
from agreement.tuning import WITHOUT_RANDOMNESS
from harness import RATE, write_manifest
from safetensors.numpy import save_file

WIDTH, INNER, CHANNELS, GROUPS, RANK, ADAPTER = 24, 20, 8, 2, 2, 3
KERNELS, STRIDES = [10, 9, 4], [5, 8, 2]
SIZES = {
    "model_type": "wav2vec2",
    "architectures": ["Wav2Vec2ForCTC"],
    "conv_dim": [CHANNELS] * len(KERNELS),
    "conv_kernel": KERNELS,
    "conv_stride": STRIDES,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_conv_pos_embedding_groups": GROUPS,
    "mask_time_length": 2,
}
VOCABULARIES = {
    "base": ["<pad>", "<s>", "</s>", "<unk>", "|", "A", "B", "C"],
    "stable": ["c", "|", "a", "b", "[UNK]", "[PAD]"],
}
CONFIGS: dict[str, dict[str, Any]] = {
    "base": {**SIZES, "vocab_size": 8, "num_conv_pos_embeddings": 6},
    "stable": {
        **SIZES,
        "vocab_size": 6,
        "pad_token_id": 5,
        "num_conv_pos_embeddings": 5,
        "do_stable_layer_norm": True,
        "feat_extract_norm": "layer",
        "conv_bias": True,
        "adapter_attn_dim": ADAPTER,
        "layer_norm_eps": 1e-2,
        "hidden_act": "silu",
        "ctc_loss_reduction": "mean",
    },
}
RECIPE = {
    "config": WITHOUT_RANDOMNESS,
    "steps": 5,
    "learning_rate": 0.01,
    "warmup_steps": 2,
    "total_steps": 6,
    "weight_decay": 1,
    "clip": 1,
}
TUNINGS: dict[str, dict[str, Any]] = {
    "base": RECIPE,
    "stable": {
        **RECIPE,
        "lora": {"layers": ["q_proj", "output_dense"], "rank": RANK, "alpha": 6},
        "trainable": ["lm_head"],
    },
}


def shapes_of(config: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    is_stable, taps = config.get("do_stable_layer_norm", False), config["num_conv_pos_embeddings"]
    modules: dict[str, tuple[int, ...]] = {
        "feature_projection.layer_norm": (CHANNELS,),
        "feature_projection.projection": (WIDTH, CHANNELS),
        "encoder.layer_norm": (WIDTH,),
    }
    shapes: dict[str, tuple[int, ...]] = {
        "encoder.pos_conv_embed.conv.parametrizations.weight.original0": (1, 1, taps),
        "encoder.pos_conv_embed.conv.parametrizations.weight.original1": (WIDTH, WIDTH // GROUPS, taps),
        "encoder.pos_conv_embed.conv.bias": (WIDTH,),
    }
    for index, kernel in enumerate(KERNELS):
        layer = f"feature_extractor.conv_layers.{index}"
        shapes[f"{layer}.conv.weight"] = (CHANNELS, CHANNELS if index > 0 else 1, kernel)
        if is_stable:
            shapes[f"{layer}.conv.bias"] = (CHANNELS,)
        if is_stable or index == 0:
            modules[f"{layer}.layer_norm"] = (CHANNELS,)
    for index in range(config["num_hidden_layers"]):
        parts: dict[str, tuple[int, ...]] = {
            **{f"attention.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")},
            "feed_forward.intermediate_dense": (INNER, WIDTH),
            "feed_forward.output_dense": (WIDTH, INNER),
            "layer_norm": (WIDTH,),
            "final_layer_norm": (WIDTH,),
        }
        if is_stable:
            parts |= {
                "adapter_layer.norm": (WIDTH,),
                "adapter_layer.linear_1": (ADAPTER, WIDTH),
                "adapter_layer.linear_2": (WIDTH, ADAPTER),
            }
        modules |= {f"encoder.layers.{index}.{name}": shape for name, shape in parts.items()}
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    head = {"lm_head.weight": (config["vocab_size"], WIDTH), "lm_head.bias": (config["vocab_size"],)}
    return {f"wav2vec2.{name}": shape for name, shape in shapes.items()} | head


def draw(shapes: dict[str, tuple[int, ...]], seed: int) -> dict[str, Any]:
    """They are multiples of 1/128 below 2, which f16 and bf16 hold exactly."""
    random = np.random.RandomState(seed)  # Its stream never changes.
    weights = {}
    for name, shape in shapes.items():
        spread = 0.2 if len(shape) == 1 else (3 / np.prod(shape[1:])) ** 0.5
        values = random.uniform(-spread, spread, shape) + (name.endswith(("norm.weight", "original0")))
        weights[name] = (np.round(values * 128) / 128).astype(np.float32)
    return weights


def weights_of(variant: str) -> dict[str, Any]:
    return draw(shapes_of(CONFIGS[variant]), 1)


def lora_factors() -> dict[str, Any]:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, shape in shapes_of(CONFIGS["stable"]).items():
        layer = name.removesuffix(".weight")
        if layer.endswith(tuple(TUNINGS["stable"]["lora"]["layers"])):
            shapes |= {f"{layer}.lora_A.weight": (RANK, shape[1]), f"{layer}.lora_B.weight": (shape[0], RANK)}
    return {name: factor / 8 for name, factor in draw(shapes, 2).items()}


def write_folder(folder: Path, variant: str) -> Path:
    files = {
        "config": CONFIGS[variant],
        "preprocessor_config": {"feature_extractor_type": "Wav2Vec2FeatureExtractor", "sampling_rate": RATE},
        "vocab": {token: index for index, token in enumerate(VOCABULARIES[variant])},
        "tokenizer_config": {} if variant == "base" else {"pad_token": "[PAD]", "unk_token": "[UNK]"},
    }
    folder.mkdir()
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2))
    save_file(weights_of(variant), folder / "model.safetensors", {"format": "pt"})
    return folder


def write_rows(folder: Path, texts: list[str], samples: int | None = None) -> Path:
    """With `samples`, each row is cut to that many."""
    folder.mkdir()
    manifest = write_manifest(folder, zip(texts, texts, strict=True))
    for path in folder.glob("*.wav") if samples else []:
        with wave.open(str(path)) as audio:
            parameters, frames = audio.getparams(), audio.readframes(samples or 0)
        with wave.open(str(path), "wb") as audio:
            audio.setparams(parameters)
            audio.writeframes(frames)
    return manifest


def write_data(folder: Path) -> tuple[Path, Path]:
    """Rows of many lengths to score, and rows of one length to train on."""
    return (
        write_rows(folder / "scored", ["a", "cb", "abc", "b aa", "c"]),
        write_rows(folder / "trained", ["ab c", "bba", "ca b"], 1900),
    )
