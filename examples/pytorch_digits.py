"""Trains a small PyTorch network on scikit-learn's digits, and writes what `axcgen explore` needs.

python examples/pytorch_digits.py digits/
axcgen explore digits/data.npz --model digits/model.onnx --train digits/train.npz --scale 1/16 -o run
"""

import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn


def main(folder: Path) -> nn.Module:
    digits = load_digits()
    # axcgen takes images as N x H x W x C, whatever order the model has.
    images = digits.images[..., None].astype(np.uint8)
    x_train, x_data, y_train, y_data = train_test_split(images, digits.target, test_size=0.5, random_state=0)

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 3, padding=1),
        nn.SiLU(),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )
    inputs, targets = torch.tensor(x_train).permute(0, 3, 1, 2) / 16, torch.tensor(y_train)
    for _ in range(10):
        for batch in torch.randperm(len(inputs)).split(64):
            model.zero_grad()
            nn.functional.cross_entropy(model(inputs[batch]), targets[batch]).backward()
            for parameter in model.parameters():
                parameter.data -= 0.1 * parameter.grad

    folder.mkdir(parents=True, exist_ok=True)
    # With dynamo=True, which needs onnxscript, add external_data=False: the weights must be in the file.
    torch.onnx.export(model.eval(), (inputs[:1],), folder / "model.onnx", dynamo=False)
    np.savez(folder / "train.npz", x=x_train, y=y_train)
    np.savez(folder / "data.npz", x=x_data, y=y_data)
    return model


if __name__ == "__main__":
    main(Path(sys.argv[1]))
