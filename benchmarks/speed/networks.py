"""The window networks, with random weights: their cost does not depend on what they learned."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.speed.baselines import CHANNELS, SENSORS, THINNING, WINDOW

INPUTS, TICKS, CLASSES = len(SENSORS) * len(CHANNELS), WINDOW // THINNING, 12
FILTERS, KERNEL, HIDDEN = 64, 5, 128


def convolutions(inputs: int, layers: int) -> nn.Module:
    """Convolve along time. ONNX Runtime's fastest layout is only for two dimensions."""
    widths = [inputs] + [FILTERS] * (layers - 1)
    pairs = ((nn.Conv2d(width, FILTERS, (1, KERNEL)), nn.ReLU()) for width in widths)
    return nn.Sequential(*(layer for pair in pairs for layer in pair))


class CNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions, self.head = convolutions(INPUTS, 3), nn.Linear(FILTERS, CLASSES)

    def forward(self, ticks: Tensor) -> Tensor:
        features = self.convolutions(ticks[:, :, None])
        return self.head(nn.functional.adaptive_avg_pool2d(features, 1).flatten(1))


class DeepConvLSTM(nn.Module):
    """Ordóñez and Roggen's: four convolutions along each channel, then two LSTM layers."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions, self.head = convolutions(1, 4), nn.Linear(HIDDEN, CLASSES)
        self.lstm = nn.LSTM(INPUTS * FILTERS, HIDDEN, 2)

    def forward(self, ticks: Tensor) -> Tensor:
        features = self.convolutions(ticks[:, None]).flatten(1, 2).permute(2, 0, 1)
        return self.head(self.lstm(features)[0][-1])


NETWORKS = {"CNN": CNN, "DeepConvLSTM": DeepConvLSTM}


def exported(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        torch.manual_seed(0)
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                NETWORKS[name]().eval(),
                (torch.zeros(2, INPUTS, TICKS),),
                path,
                input_names=["ticks"],
                dynamic_axes={"ticks": {0: "batch"}},
                dynamo=False,
            )
    return path
