"""The package's version, for the build and for the keys of the disk cache."""

__version__ = "0.1.0"
