"""Passes of the Rust kernels over a source, block by block or where Dask holds it."""
