"""A conda plugin that builds deep-learning environments that fit the NVIDIA driver and card."""

__version__ = "0.1.0"
