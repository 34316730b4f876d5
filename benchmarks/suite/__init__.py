"""Ordinary programs and single shapes on an NVIDIA GPU, against the project's targets for speed."""
