"""Tests and measures the library on a real GPU. `./run gpu-check` packs it into one file."""
