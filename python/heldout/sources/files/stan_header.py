"""What the comments of a CmdStan CSV file say, and so which of its rows are posterior draws."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .compression import open_bytes

_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(.*?)\s*(?:\(Default\))?\s*")


class Rows(NamedTuple):
    """The rows that a sampler wrote for one chain."""

    warm_up: int
    draws: int


@dataclass(frozen=True)
class Header:
    path: Path
    settings: dict[str, str]
    """From the comments above the column names; the first of each name."""
    output_file: str
    """The name that CmdStan was given for this file."""
    columns: list[str]

    @classmethod
    def read(cls, path: Path) -> Header:
        settings: dict[str, str] = {}
        output_file, columns = "", []
        with open_bytes(path) as file:
            for line in (raw.decode("utf-8-sig", "replace") for raw in file):
                if setting := _SETTING.fullmatch(line):
                    settings.setdefault(setting[1], setting[2])
                    # The data's file comes first, under the same name.
                    output_file = setting[2] if setting[1] == "file" else output_file
                elif line.strip() and not line.startswith("#"):
                    columns = [name.strip() for name in line.split(",")]
                    break
        return cls(path, settings, output_file, columns)

    @property
    def is_stan(self) -> bool:
        return bool({"stan_version_major", "num_samples"} & set(self.settings))

    @property
    def method(self) -> str:
        return self.settings.get("method", "sample")

    @property
    def is_approximation(self) -> bool:
        return self.method in ("variational", "laplace", "pathfinder")

    def is_on(self, setting: str, *, default: bool = False) -> bool:
        return self.settings.get(setting, str(default)).lower() in ("1", "true")

    def sampler_rows(self) -> Rows:
        """The rows that a sampler's settings promise."""
        settings = self.settings
        if self.method not in ("sample", "sampling"):
            raise ValueError(
                f"{self.path} comes from method={self.method}, which gives no draws. "
                "Cross-validation needs those of method=sample, or of an approximation"
            )
        try:
            # RStan counts warm-up in iter, and calls it warmup.
            warm_up = int(settings.get("num_warmup", settings.get("warmup", 0)))
            samples = int(settings.get("num_samples") or int(settings["iter"]) - warm_up)
            thin = int(settings.get("thin", 1))
            rows = Rows(math.ceil(warm_up / thin), math.ceil(samples / thin))
        except KeyError, ValueError, ZeroDivisionError:
            raise ValueError(
                f"the comments of {self.path} do not give num_samples, num_warmup and thin"
            ) from None
        has_warm_up = (
            self.is_on("save_warmup")
            and settings.get("algorithm", "").lower() != "fixed_param"
            # CmdStan switches to fixed_param by itself for a model with no parameters.
            and "stepsize__" in self.columns
        )
        return rows if has_warm_up else rows._replace(warm_up=0)

    def find_fit(self) -> Header | None:
        """For the output of generate_quantities, the header of the fit that it was made from."""
        for path in self._places_of_fit():
            header = Header.read(path) if path.is_file() else None
            if header and header.is_stan and self._could_come_from(header):
                return header
        return None

    def _could_come_from(self, fit: Header) -> bool:
        """A later run may have overwritten the fit. CmdStan's times sort as text."""
        started, fit_started = (own.settings.get("start_datetime") for own in (self, fit))
        is_later = started is not None and fit_started is not None and fit_started > started
        return fit.method != "generate_quantities" and not is_later

    def _places_of_fit(self) -> Iterator[Path]:
        stated = self.settings.get("fitted_params", "")
        # For several chains, CmdStan takes a list of files, or adds each chain's number to a name.
        first, chain = Path(stated.split(",")[0]), self.settings.get("id", "1")
        names = [Path(stated), first]
        if self.settings.get("num_chains", "1") != "1" and "," not in stated and first.name:
            names = [first.with_stem(f"{first.stem}_{chain}"), first]
        # A relative path started from wherever CmdStan ran, which this file's own name gives away.
        here, output = self.path.resolve().parent, Path(self.output_file.split(",")[0])
        ran_in = here.joinpath(*[".."] * len(output.parent.parts))
        folders = [here, Path()] if output.is_absolute() else [ran_in, here, Path()]
        for name in names:
            yield from (folder / name for folder in folders)
            yield here / name.name  # Both files may have been moved together.
