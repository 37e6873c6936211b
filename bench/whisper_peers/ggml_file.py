"""Writes a Hugging Face Whisper folder as a model file of whisper.cpp.

The file has a magic number, eleven sizes, the mel filters, the spellings of the ordinary tokens, and then
tensors to its end. Each has a rank, a name's length, a type, its sizes from the last to the first, the name
and the values. All is little-endian, and nothing is aligned.
"""

import json
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

MAGIC, BLOCK = 0x67676D6C, 32
SIZES = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"),
)
# Applied in this order. whisper.cpp keeps the names of OpenAI's own checkpoints.
RENAMINGS = {
    "model.": "",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "layers": "blocks",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def divided(blocks: Any, scales: Any) -> Any:
    return np.divide(blocks, scales, out=np.zeros_like(blocks), where=scales != 0)


def with_scales(scales: Any, codes: Any) -> Any:
    return np.hstack([scales.astype("<f2").view("u1"), codes.view("u1")])


def in_eight_bits(values: Any) -> Any:
    """A block is its scale and 32 signed multiples of that."""
    blocks = values.reshape(-1, BLOCK)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 127
    return with_scales(scales, np.rint(divided(blocks, scales)).astype("i1"))


def in_four_bits(values: Any) -> Any:
    """A code counts from -8 scales, which is the block's extreme. The second half takes the high nibbles."""
    blocks = values.reshape(-1, BLOCK)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1, keepdims=True), axis=1) / -8
    codes = np.minimum(divided(blocks, scales) + 8.5, 15).astype("u1")
    return with_scales(scales, codes[:, : BLOCK // 2] | codes[:, BLOCK // 2 :] << 4)


# The number of a file of that precision, that of a tensor, and how its values are stored. The thousands are
# the version of the quantisation.
PRECISIONS: dict[str, tuple[int, int, Callable[[Any], Any]]] = {
    "f32": (0, 0, lambda values: values.astype("<f4")),
    "f16": (1, 1, lambda values: values.astype("<f2")),
    "q8_0": (2007, 8, in_eight_bits),
    "q4_0": (2002, 2, in_four_bits),
}


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def spellings(folder: Path) -> list[bytes]:
    """vocab.json shows a printable byte as itself, and the others as the characters from 256 on."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {byte: byte for byte in printable} | dict(enumerate(others, 256))
    numbers = read_json(folder / "vocab.json")
    return [bytes(byte_of[ord(letter)] for letter in token) for token in sorted(numbers, key=numbers.get)]


def tensor_record(name: str, values: Any, precision: str) -> bytes:
    for old, new in RENAMINGS.items():
        name = name.replace(old, new)
    if values.ndim == 1 or "positional" in name:
        precision = "f32"
    elif "conv" in name and precision != "f32":
        precision = "f16"
    sizes = (1, len(values)) if "conv" in name and values.ndim == 1 else values.shape[::-1]
    _, number, store = PRECISIONS[precision]
    head = struct.pack(f"<{3 + len(sizes)}i", len(sizes), len(name), number, *sizes)
    return b"".join([head, name.encode(), store(values.astype("f4")).tobytes()])


def write_ggml_file(folder: Path, precision: str, path: Path) -> None:
    config, tokens = read_json(folder / "config.json"), spellings(folder)
    filters = np.array(read_json(folder / "preprocessor_config.json")["mel_filters"], "<f4")
    sizes = [*(config[key] for key in SIZES), PRECISIONS[precision][0], *filters.shape]
    with path.open("wb") as file:
        file.write(struct.pack(f"<{1 + len(sizes)}i", MAGIC, *sizes) + filters.tobytes())
        file.write(struct.pack("<i", len(tokens)))
        file.writelines(struct.pack("<i", len(token)) + token for token in tokens)
        for name, values in load_file(folder / "model.safetensors").items():
            file.write(tensor_record(name, values, precision))
