"""The features of TensorFlowASR 0.8 and 1.0 in NumPy, straight from a speech_config of those versions."""

from typing import Any

import numpy as np

CASES: dict[str, dict[str, Any]] = {
    "defaults": {},
    "per_feature": {"preemphasis": 0.97, "normalize_per_feature": True, "num_feature_bins": 40},
    "spectrogram": {"feature_type": "spectrogram", "preemphasis": 0.97, "num_feature_bins": 20},
    "mfcc": {"feature_type": "mfcc", "num_feature_bins": 13, "sample_rate": 8000},
    "per_frame": {"normalize_per_frame": True, "center": False, "top_db": None},
    "decibels": {"normalize_feature": False, "normalize_signal": False, "top_db": 30},
    "spectrogram_decibels": {
        "feature_type": "spectrogram",
        "num_feature_bins": 20,
        "normalize_feature": False,
        "top_db": 40,
    },
    "odd_rate": {"sample_rate": 11025, "stride_ms": 15, "num_feature_bins": 30},
}


def make_signal(rate: int) -> np.ndarray:
    """Noise and a loud, high tone, with a gap of silence for the floors to act on."""
    times = np.arange(rate // 8) / rate
    signal = 0.3 * np.sin(2 * np.pi * 3000 * times) + 0.02 * np.random.default_rng(0).standard_normal(
        len(times)
    )
    signal[len(times) // 3 : len(times) * 3 // 4] = 0
    return signal.astype(np.float32)


def power_spectrogram(signal: np.ndarray, length: int, step: int, center: bool) -> np.ndarray:
    nfft = 1 << (length - 1).bit_length()
    if center:
        signal = np.pad(signal, nfft // 2, mode="reflect")
    window = np.zeros(nfft)
    start = (nfft - length) // 2
    # TensorFlow's periodic window is symmetric at an odd length.
    window[start : start + length] = np.hanning(length + 1)[:-1] if length % 2 == 0 else np.hanning(length)
    frames = np.lib.stride_tricks.sliding_window_view(signal, nfft)[::step]
    return np.abs(np.fft.rfft(frames * window)) ** 2


def mel_weights(bins: int, bands: int, rate: int) -> np.ndarray:
    mels = 1127 * np.log1p(np.linspace(0, rate / 2, bins) / 700)
    edges = np.linspace(0, mels[-1], bands + 2)
    return np.stack([np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(bands)], axis=1)


def features(signal: np.ndarray, config: dict[str, Any]) -> np.ndarray:
    rate, bands = config.get("sample_rate", 16000), config.get("num_feature_bins", 80)
    kind, top_db = config.get("feature_type"), config.get("top_db", 80)
    signal = signal.astype(np.float64)
    if config.get("normalize_signal", True):
        signal /= np.abs(signal).max() + 1e-9
    signal[1:] -= config.get("preemphasis", 0) * signal[:-1].copy()
    length, step = (
        int(rate * (config.get(key, usual) / 1000)) for key, usual in (("frame_ms", 25), ("stride_ms", 10))
    )
    power = power_spectrogram(signal, length, step, config.get("center", True))
    if kind != "spectrogram":
        power = power @ mel_weights(power.shape[1], bands, rate)
    result = 10 * np.log10(np.maximum(power, 1e-10))
    if top_db is not None:
        result = np.maximum(result, result.max() - top_db)
    result = result[:, :bands]
    if kind == "mfcc":
        result = (
            result
            @ np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(bands)))
            * np.sqrt(2 / bands)
        )
    if not config.get("normalize_feature", True):
        return result
    axis = 0 if config.get("normalize_per_feature") else 1 if config.get("normalize_per_frame") else None
    return (result - result.mean(axis, keepdims=True)) / np.sqrt(result.var(axis, keepdims=True) + 1e-9)
