"""Layers, activations and losses, with `torch.nn.functional`'s layouts and argument names."""

from indicial.nn.activations import gelu, log_softmax, relu, sigmoid, softmax
from indicial.nn.layers import conv2d, layer_norm, linear, max_pool2d
from indicial.nn.losses import MASKED_LABEL, cross_entropy, loss_and_deltas, num_correct

__all__ = [
    "MASKED_LABEL",
    "conv2d",
    "cross_entropy",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "loss_and_deltas",
    "max_pool2d",
    "num_correct",
    "relu",
    "sigmoid",
    "softmax",
]
