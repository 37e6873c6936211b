"""The peers' full-size Conformer CTC for inference: from a recording's samples to each frame's best token.

It runs in the peers' Python, under peer_server.py. Every mode is made for the recording's exact length, with
its positions projected and its batch norms folded beforehand. `--mode weights` writes the same weights for
stapes. $PEER_FILE is that file, or else the recording.
"""

import functools
import json
import math
import os
import struct
import wave
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import common
import onnxruntime
import torch
import torch._inductor.config
import torch_step

WIDTH, HEAD_SIZE = 176, 44


def build_model(frames: int) -> Any:
    """Its norms and biases are drawn too, so that a slip in folding or naming them changes the tokens."""
    torch.manual_seed(0)
    model = torch_step.build("conformer_ctc", frames, None).eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1 or name.endswith("bias"):
            tensor.mul_(1 + 0.2 * torch.rand_like(tensor)).add_(0.02 * torch.randn_like(tensor))
    return model


def keras_weights(model: Any) -> dict[str, Any]:
    """By their paths in a Keras file."""
    weights: dict[str, Any] = {}

    def add(path: str, *tensors: Any) -> None:
        weights.update({f"{path}/vars/{index}": tensor for index, tensor in enumerate(tensors)})

    def dense(path: str, layer: Any, *shape: int) -> None:
        add(path, layer.weight.T.reshape(shape) if shape else layer.weight.T, layer.bias)

    def norm(path: str, layer: Any) -> None:
        add(path, layer.weight, layer.bias, *([*layer.buffers()][:2]))

    def numbered(name: str, index: int) -> str:
        return f"{name}_{index}" if index else name

    encoder, layer_norm = model.encoder, "layers/layer_normalization"
    for index, (conv, batch_norm) in enumerate(zip(encoder.front.convs, encoder.front.norms, strict=True)):
        stage = numbered("encoder/conv_subsampling/convs/sequential", index)
        add(f"{stage}/layers/conv2d", conv.weight.permute(2, 3, 1, 0), conv.bias)
        norm(f"{stage}/layers/batch_normalization", batch_norm)
    dense("encoder/layers/dense", encoder.linear.layers[0])
    for index, block in enumerate(encoder.blocks):
        path = numbered("encoder/conformer_blocks/conformer_block", index)
        for name, layers in ("ffm1", block.ff1), ("ffm2", block.ff2):
            norm(f"{path}/{name}/{layer_norm}", layers[0])
            dense(f"{path}/{name}/ffn1", layers[1])
            dense(f"{path}/{name}/ffn2", layers[4])
        norm(f"{path}/layers/mhsa_module/{layer_norm}", block.qkv[0])
        attention = f"{path}/layers/mhsa_module/layers/multi_head_relative_attention"
        add(attention, *block.bias)
        kernels = [*block.qkv[1].weight.chunk(3), block.position.weight]
        biases = [*block.qkv[1].bias.chunk(3), block.position.bias]
        for name, kernel, bias in zip(["query", "key", "value", "_relpe"], kernels, biases, strict=True):
            add(f"{attention}/{name}_dense", kernel.T.reshape(WIDTH, -1, HEAD_SIZE), bias.view(-1, HEAD_SIZE))
        dense(f"{attention}/output_dense", block.merge, -1, HEAD_SIZE, WIDTH)
        norm(f"{path}/convm/{layer_norm}", block.gate[0])
        dense(f"{path}/convm/layers/conv1d", block.gate[1], 1, WIDTH, -1)
        add(
            f"{path}/convm/dw_conv",
            block.depthwise[0].weight[..., 0].permute(2, 0, 1),
            block.depthwise[0].bias,
        )
        norm(f"{path}/convm/dw_norm", block.depthwise[1])
        dense(f"{path}/convm/layers/conv1d_1", block.pointwise, 1, WIDTH, -1)
        norm(f"{path}/{layer_norm}", block.norm)
    dense("decoder/vocab", model.head.layers[0])
    return weights


def write_safetensors(path: Path, tensors: dict[str, Any]) -> None:
    table, data = {}, bytearray()
    for name, tensor in tensors.items():
        start = len(data)
        data += tensor.contiguous().numpy().tobytes()
        table[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [start, len(data)]}
    head = json.dumps(table).encode()
    path.write_bytes(struct.pack("<Q", len(head)) + head + data)


def as_module(function: Callable[[Any], Any], *parts: Any) -> Any:
    module = type("Function", (torch.nn.Module,), {"forward": lambda _, value: function(value)})()
    module.parts = torch.nn.ModuleList(parts)
    return module.eval()


def attend(block: Any, positions: Any, hidden: Any, _table: Any) -> Any:
    """As the block's own, but with a plain product for its einsum, on which ONNX Runtime is slow."""
    frames = positions.shape[-1] // 2 + 1
    query, key, value = block.qkv(hidden).view(1, frames, -1, HEAD_SIZE).transpose(1, 2).chunk(3, 1)
    by_offset = (query + block.bias[1, :, None]) @ positions
    by_key = by_offset.flatten(2)[..., frames - 1 : -1].view(1, -1, frames, 2 * frames - 2)[..., :frames]
    heads = torch.nn.functional.scaled_dot_product_attention(
        query + block.bias[0, :, None], key, value, by_key
    )
    return block.merge(heads.transpose(1, 2).flatten(2))


def prepare(model: Any, has_fft: bool) -> Any:
    """ONNX Runtime's DFT is slower than a product."""
    fold, encoder = torch.nn.utils.fuse_conv_bn_eval, model.encoder
    for index, batch_norm in enumerate(encoder.front.norms):
        encoder.front.convs[index], encoder.front.norms[index] = (
            fold(encoder.front.convs[index], batch_norm),
            torch.nn.Identity(),
        )
    for block in encoder.blocks:
        block.depthwise = torch.nn.Sequential(fold(*block.depthwise[:2]), block.depthwise[2])
        positions = block.position(encoder.table).view(len(encoder.table), -1, HEAD_SIZE).permute(1, 2, 0)
        block.attend = functools.partial(attend, block, (positions / HEAD_SIZE**0.5).contiguous())
    if has_fft:
        model.to(memory_format=torch.channels_last)
    window, mel, pad = (
        torch.from_numpy(common.hann()),
        torch.from_numpy(common.mel_matrix()),
        torch.nn.functional.pad,
    )
    basis = torch.view_as_real(torch.fft.rfft(torch.diag(window), common.NFFT)).transpose(1, 2).flatten(1)

    def recognize(signal: Any) -> Any:
        signal = signal - 0.97 * pad(signal[:, :-1], (1, 0))
        signal = pad(signal, (0, -signal.shape[1] % common.HOP + common.WINDOW - common.HOP))
        if has_fft:
            spectrum = torch.fft.rfft(signal.unfold(1, common.WINDOW, common.HOP) * window, common.NFFT)
            parts = spectrum.real, spectrum.imag
        else:
            parts = (
                torch.conv1d(signal[:, None], basis.T[:, None], stride=common.HOP)
                .transpose(1, 2)
                .chunk(2, -1)
            )
        features = ((parts[0] * parts[0] + parts[1] * parts[1]) @ mel + 1e-6).log()
        return model.head.layers[0](encoder(features)).argmax(-1)

    return as_module(recognize, model)


def start_onnx_runtime(model: Any, signal: Any, threads: int) -> tuple[Callable[[], Any], str]:
    path = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).with_name(
        f"ctc-{torch.__version__}-{signal.shape[1]}.onnx"
    )
    if not path.exists() or path.stat().st_mtime < Path(__file__).stat().st_mtime:
        path.parent.mkdir(parents=True, exist_ok=True)
        exported = torch.onnx.export(
            prepare(model, has_fft=False), (signal,), input_names=["signal"], verbose=False
        )
        exported.save(path.with_suffix(".part"), external_data=False)
        path.with_suffix(".part").rename(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session, inputs = onnxruntime.InferenceSession(path, options), {"signal": signal.numpy()}
    return lambda: session.run(None, inputs)[0], onnxruntime.__version__


def start_pytorch(model: Any, signal: Any, mode: str) -> tuple[Callable[[], Any], str]:
    recognize = prepare(model, has_fft=True)
    if mode == "compile":
        torch_step.require_vector_code()
        torch._inductor.config.freezing = True
        recognize = torch.compile(recognize, dynamic=False)
    return lambda: recognize(signal), torch.__version__


def main() -> None:
    options = common.parser(__doc__, ["eager", "compile", "optimized", "weights"]).parse_args()
    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    path = Path(os.environ["PEER_FILE"])
    if options.mode == "weights":
        write_safetensors(path, keras_weights(build_model(1)))
        return
    with wave.open(str(path), "rb") as audio:
        samples = torch.frombuffer(bytearray(audio.readframes(audio.getnframes())), dtype=torch.int16) / 32768
    model, signal = build_model(math.ceil(len(samples) / common.HOP)), samples[None]
    if options.mode == "optimized":
        recognize, version = start_onnx_runtime(model, signal, options.threads)
    else:
        recognize, version = start_pytorch(model, signal, options.mode)
    tokens = [token for token, _ in groupby(recognize()[0].tolist()) if token != 0]
    common.measure("peer", version, options, 0, lambda: float(recognize()[0, 0]), tokens=tokens)


if __name__ == "__main__":
    main()
