"""Gives PyTorch's linear layers to oneDNN, as 1x1 convolutions.

Its products go to MKL, which is as little as half as fast on AMD's processors.
"""

from typing import Any

import torch

FEWEST_ROWS = 200  # Fewer do not pay for rearranging the weight.


def forward(layer: Any, frames: Any) -> Any:
    if frames.numel() < FEWEST_ROWS * layer.in_features:
        return torch.nn.functional.linear(frames, layer.weight, layer.bias)
    image = frames.reshape(len(frames), 1, -1, layer.in_features).permute(0, 3, 1, 2)
    result = torch.nn.functional.conv2d(image, layer.weight[:, :, None, None], layer.bias)
    return result.permute(0, 2, 3, 1).reshape(*frames.shape[:-1], -1)


def install() -> None:
    torch.nn.Linear.forward = forward
