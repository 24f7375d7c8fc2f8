"""Blocks of rows, the Dataset seam, kernels, the dual solver, clustering and the model encoding."""
