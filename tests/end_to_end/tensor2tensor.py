"""Tensor2Tensor's speech Transformer in numpy and float64, from its definitions, one utterance at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Array = np.ndarray
END = 1


def mel_matrix(rate: int, points: int, bins: int) -> Array:
    def mel(hertz: float | Array) -> Array:
        return 1127 * np.log(1 + hertz / 700)

    heights = mel(np.linspace(0, rate / 2, points // 2 + 1))[:, None]
    edges = np.linspace(mel(20), mel(rate / 2), bins + 2)
    rising = (heights - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - heights) / (edges[2:] - edges[1:-1])
    return np.maximum(0, np.minimum(rising, falling))


def features(signal: Array, rate: int = 16000, window: int = 400, bins: int = 80) -> Array:
    """[frames, bins, 3]"""
    signal = signal[1:] - 0.97 * signal[:-1]
    frames = sliding_window_view(np.pad(signal, (0, window - 1)), window)[:: rate // 100]
    points = 1 << (window - 1).bit_length()
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1], points))
    bands = np.log(np.maximum(magnitudes @ mel_matrix(rate, points, bins), 1e-3))
    slope = np.array([2.0, 1, 0, -1, -2])
    filters = np.stack([np.pad([1.0], 4), np.pad(slope, 2), np.convolve(slope, slope)], axis=1)
    channels = sliding_window_view(np.pad(bands, ((4, 4), (0, 0))), 9, axis=0) @ filters
    channels /= np.linalg.norm(filters, axis=0)
    return (channels - channels.mean(axis=0)) / np.sqrt(channels.var(axis=0) + 1e-9)


def labels_of(text: str) -> list[int]:
    return [byte + 2 for byte in text.encode()] + [END]


def log_softmax(scores: Array) -> Array:
    scores = scores - scores.max(axis=-1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True))


def with_positions(hidden: Array) -> Array:
    count, width = hidden.shape
    angles = np.arange(count)[:, None] / np.geomspace(1, 1e4, width // 2)
    return hidden + np.hstack([np.sin(angles), np.cos(angles)])


def with_zero_frames(frames: Array, count: int) -> Array:
    return np.concatenate([frames, np.zeros((count, *frames.shape[1:]))])


@dataclass
class Model:
    """With one layer in each stack."""

    weights: dict[str, Array]
    heads: int
    zero_frames: int
    most_frames: int

    def norm(self, name: str, hidden: Array) -> Array:
        hidden = (hidden - hidden.mean(-1, keepdims=True)) / np.sqrt(hidden.var(-1, keepdims=True) + 1e-6)
        return hidden * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attend(self, name: str, queries: Array, memory: Array, causal: bool = False) -> Array:
        query, key, value = (
            (source @ self.weights[f"{name}.{part}_proj.weight"].T).reshape(len(source), self.heads, -1)
            for part, source in zip("qkv", (queries, memory, memory), strict=True)
        )
        scores = np.einsum("ihs,jhs->hij", query, key) / np.sqrt(query.shape[-1])
        if causal:
            scores = np.where(np.tri(len(queries)), scores, -np.inf)
        mixed = np.einsum("hij,jhs->ihs", np.exp(log_softmax(scores)), value)
        return mixed.reshape(queries.shape) @ self.weights[f"{name}.out_proj.weight"].T

    def stack(self, name: str, hidden: Array, memory: Array | None = None) -> Array:
        layer, causal = f"{name}.layers.0", memory is not None
        normal = self.norm(f"{layer}.self_attn_layer_norm", hidden)
        hidden = hidden + self.attend(f"{layer}.self_attn", normal, normal, causal)
        if memory is not None:
            normal = self.norm(f"{layer}.encoder_attn_layer_norm", hidden)
            hidden = hidden + self.attend(f"{layer}.encoder_attn", normal, memory)
        kernel = self.weights[f"{layer}.fc1.kernel"]
        margins = (len(kernel) - 1, 0) if causal else (len(kernel) // 2,) * 2
        padded = np.pad(self.norm(f"{layer}.final_layer_norm", hidden), (margins, (0, 0)))
        inner = np.einsum("tck,kcf->tf", sliding_window_view(padded, len(kernel), axis=0), kernel)
        inner = np.maximum(0, inner + self.weights[f"{layer}.fc1.bias"])
        hidden = hidden + inner @ self.weights[f"{layer}.fc2.weight"].T + self.weights[f"{layer}.fc2.bias"]
        return self.norm(f"{name}.layer_norm", hidden)

    def convolve(self, index: int, hidden: Array, stride: int) -> Array:
        name = f"encoder.bottom.convs.{index}"
        kernel = self.weights[f"{name}.kernel"]
        windows = sliding_window_view(hidden, kernel.shape[:2], axis=(0, 1))[::stride, ::stride]
        return np.maximum(0, self.norm(f"{name}.layer_norm", np.einsum("tfcij,ijco->tfo", windows, kernel)))

    def encode(self, frames: Array) -> Array:
        hidden = with_zero_frames(with_zero_frames(frames, self.zero_frames)[: self.most_frames], 8)
        hidden = self.convolve(1, self.convolve(0, hidden, 2), 2)
        hidden = self.convolve(2, with_zero_frames(hidden, 2), 1)[:, 0]
        hidden = hidden + self.weights["encoder.target_space_embedding.weight"][2]
        return self.stack("encoder", with_positions(hidden))

    def predict(self, memory: Array, labels: list[int]) -> Array:
        """Log-probabilities at the start and after each label."""
        table = self.weights["decoder.embed_tokens.weight"]
        embedded = np.pad(table[labels], ((1, 0), (0, 0))) * np.sqrt(table.shape[1])
        return log_softmax(self.stack("decoder", with_positions(embedded), memory) @ table.T)

    def loss(self, frames: Array, labels: list[int], smoothing: float = 0) -> float:
        """The sum of the labels' divergences from their targets."""
        predicted = self.predict(self.encode(frames), labels[:-1])
        targets = np.where(np.eye(256)[labels], 1 - smoothing, smoothing / 255)
        return float(np.sum(targets * (np.log(targets + 1e-20) - predicted)))

    def greedy_tokens(self, frames: Array, most: int) -> list[int]:
        memory, tokens = self.encode(frames), []
        while len(tokens) < most and (best := int(self.predict(memory, tokens)[-1].argmax())) != END:
            tokens.append(best)
        return tokens


def adafactor(weight: Array, gradient: Array, moments: dict[int, Array], step: int, rate: float) -> Array:
    """Shazeer and Stern's algorithms 4 and 5, at a step from 1. It updates `moments`."""

    def root_mean_square(values: Array) -> float:
        return np.sqrt(np.mean(values**2))

    decay, squares = 1 - step**-0.8, gradient**2 + 1e-30
    sums = [squares.sum(axis, keepdims=True) for axis in (-1, -2)] if weight.ndim > 1 else [squares]
    for index, sample in enumerate(sums):
        moments[index] = decay * moments.get(index, 0) + (1 - decay) * sample
    second = moments[0] * moments[1] / moments[0].sum(-2, keepdims=True) if weight.ndim > 1 else moments[0]
    update = gradient / np.sqrt(second)
    return weight - rate * max(1e-3, root_mean_square(weight)) * update / max(1, root_mean_square(update))
