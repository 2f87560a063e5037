"""The state of training between epochs, in one safetensors file with a JSON header."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from riskset.core.errors import InputError
from riskset.core.files import replacing
from riskset.models.lstm.architecture import Weights


@dataclass(frozen=True)
class Checkpoint:
    """Named groups of arrays, and notes that JSON can hold. It has no patient rows."""

    arrays: dict[str, Weights]
    notes: dict[str, Any]

    def write(self, path: Path, fingerprint: str) -> None:
        """Replace the file at once, so that an interruption leaves the previous epoch's."""
        flat = {
            f"{group}/{name}": array
            for group, arrays in self.arrays.items()
            for name, array in arrays.items()
        }
        with replacing(path) as draft:
            draft.write_bytes(save(flat, {"run": fingerprint, "notes": json.dumps(self.notes)}))

    @classmethod
    def read(cls, path: Path, fingerprint: str) -> "Checkpoint":
        """Read the checkpoint of the run with this fingerprint, and refuse any other file."""
        arrays: dict[str, Weights] = {}
        try:
            with safe_open(path, "numpy") as file:
                header = file.metadata() or {}
                if header.get("run") != fingerprint:
                    raise InputError(
                        f"{path} is not a checkpoint of these patients and settings. To start "
                        "afresh, delete it or name another file."
                    )
                for key in file.keys():  # noqa: SIM118 (the file is not iterable)
                    group, name = key.split("/")
                    arrays.setdefault(group, {})[name] = file.get_tensor(key)
        except (SafetensorError, OSError) as error:
            raise InputError(
                f"{path} is not a readable checkpoint ({error}). Delete it or name another file."
            ) from error
        return cls(arrays, json.loads(header["notes"]))
