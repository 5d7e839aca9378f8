"""Networks small enough for Icarus, with every kind of layer, multiplier and rounding rule."""

from dataclasses import replace
from math import prod

import numpy as np

from axcgen.multipliers.catalog import find_multiplier
from axcgen.networks.requantisation import DOUBLE_ROUNDING, FLOAT32_EVEN, FLOAT64_AWAY, Requantisation
from tests.networks.tflite_graphs import Graph, imported

FAMILY = [find_multiplier(name) for name in ("exact", "mul8s_1KVA", "mul8s_1KXF", "mul8s_1L2L", "bw_1_3_6")]
OPERATORS = (
    "conv",
    "groups",
    "depthwise",
    "add",
    "max",
    "average",
    "mean",
    "pad",
    "join",
    "unary",
    "reshape",
)


def small_network(seed, folder, operators=None, multipliers=FAMILY):
    rng = np.random.default_rng(seed)

    def pair(high):
        return tuple(rng.integers(1, high + 1, 2).tolist())

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    graph = Graph((*rng.integers(3, 8, 2).tolist(), pick(1, 2, 3, 5)), seed)
    x = graph.conv(graph.input, pick(2, 4, 6), pair(3), activation=pick(0, 1))
    for operator in operators or rng.choice(OPERATORS, 3):
        _, height, width, channels = x.shape
        size, activation = pair(3), pick(0, 0, 1, 3)
        same = pick(True, False) or min(height, width) < 5
        match operator:
            case "conv":
                x = graph.conv(x, pick(1, 3, 7), size, pair(2), pair(2), same, 1, activation)
            case "groups":
                groups = 2 - channels % 2
                x = graph.conv(x, groups * pick(1, 3), size, pair(3), (1, 1), same, groups, activation)
            case "depthwise":
                x = graph.conv(x, channels * pick(1, 1, 2), size, pair(2), pair(2), same, 0, activation)
            case "add":
                x = graph.add(x, graph.conv(graph.conv(x, 2, size), channels, pair(3)), activation)
            case "max" | "average":
                x = graph.pool(x, operator.upper(), size, pair(3), same, activation)
            case "mean":
                x = graph.mean(x, pick((1, 2), (1,), (2,), (3,)))
            case "pad":
                x = graph.pad(x, rng.integers(0, 2, (3, 2)).tolist())
            case "join":
                x = graph.concatenate(x, graph.conv(x, channels, size), pick(1, 2, 3))
            case "unary":
                x = graph.add(
                    graph.unary(x, "TANH"), graph.tensor([channels], values=rng.integers(-99, 99, channels))
                )
            case "reshape":
                x = graph.reshape(x, (1, width, channels, height))
    if prod(x.shape) == 1 or prod(x.shape) > 20 or pick(True, False):
        x = graph.dense(x, pick(2, 5), per_channel=pick(True, False))
    network = imported(graph.content(x), folder)
    return network.with_layers(
        replace(
            layer,
            multiplier=pick(*multipliers),
            swapped=pick(False, True),
            requantisation=_with_rule(
                layer.requantisation, pick(DOUBLE_ROUNDING, FLOAT64_AWAY, FLOAT32_EVEN)
            ),
        )
        for layer in network.convolutions
    )


def _with_rule(old, rule):
    return Requantisation.of(rule, old.ratio, old.zero_point, old.low, old.high)
