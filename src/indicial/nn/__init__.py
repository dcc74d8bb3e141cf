"""Layers, activations and losses, with `torch.nn.functional`'s layouts and argument names."""

from indicial.nn.activations import relu, sigmoid

__all__ = ["relu", "sigmoid"]
