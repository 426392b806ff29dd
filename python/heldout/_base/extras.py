"""Optional packages: import one on demand, or recognise its objects without importing it."""

import importlib
import sys
from collections.abc import Callable

from .types import Foreign


def import_extra(module: str, extra: str | None) -> Foreign:
    """Import `module`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        remedy = f"pip install {package}"
        if extra:
            remedy += f', or from a clone of heldout: pip install ".[{extra}]"'
        raise ImportError(
            f"this needs {package}, which did not load ({error}): {remedy}"
        ) from error


def _instance_of(module: str, *classes: str) -> Callable[[object], bool]:
    def is_instance(value: object) -> bool:
        # An object of a package's class can only exist once that package is loaded.
        loaded = sys.modules.get(module)
        if loaded is None:
            return False
        return isinstance(value, tuple(getattr(loaded, name, ()) for name in classes))

    return is_instance


is_masked_array = _instance_of("numpy.ma", "MaskedArray")
is_series = _instance_of("pandas", "Series")
is_pandas_frame = _instance_of("pandas", "DataFrame")
is_polars_frame = _instance_of("polars", "DataFrame")
is_arrow_table = _instance_of("pyarrow", "Table", "RecordBatch")
is_data_array = _instance_of("xarray", "DataArray")
is_dataset = _instance_of("xarray", "Dataset")
is_data_tree = _instance_of("xarray", "DataTree")
is_inference_data = _instance_of("arviz.data.inference_data", "InferenceData")
is_arviz_0_result = _instance_of("arviz.stats.stats_utils", "ELPDData")
is_arviz_1_result = _instance_of("arviz_stats.utils", "ELPDData")
is_sparse = _instance_of("scipy.sparse", "spmatrix", "sparray")
is_dask_array = _instance_of("dask.array", "Array")
is_zarr_array = _instance_of("zarr", "Array")
is_hdf5_array = _instance_of("h5py", "Dataset")
is_torch_tensor = _instance_of("torch", "Tensor")
is_posterior = _instance_of("heldout.models.posterior", "Posterior")
is_bambi_model = _instance_of("bambi", "Model")
is_stan_sample = _instance_of("cmdstanpy", "CmdStanMCMC")
is_stan_generated = _instance_of("cmdstanpy", "CmdStanGQ")
is_stan_approximation = _instance_of(
    "cmdstanpy", "CmdStanVB", "CmdStanPathfinder", "CmdStanLaplace", "CmdStanMLE"
)
