"""Damage each field and array of some model files in turn, renew the checksum, and use the model.

`python -m tests.models.altered_files tests/models/format_1/*` tries every class, and names each
case that neither is refused nor runs. With NUMBA_DISABLE_JIT=1, a kernel that would read out
of bounds raises an IndexError, which is how one is found.
"""

import argparse
import faulthandler
import json
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import riskset as rs
from riskset.models.files import _checksum
from riskset.models.state import CLASSES
from tests.models.test_contract import cohort

ARRAY_CHANGES = {
    "empty": lambda array: array[:0],
    "short": lambda array: array[..., :-1],
    "reversed": lambda array: array[::-1],
    "nested": lambda array: array[None],
    "bytes": lambda array: array.astype(np.int8),
    "zero": lambda array: np.zeros_like(array),
    "negative": lambda array: np.full_like(array, -(10**6)),
    "nan or huge": lambda array: np.full_like(array, np.nan if array.dtype.kind == "f" else 10**6),
}
FIELD_CHANGES = [None, "text", -1, 10**12, {"float": "nan"}, []]
X = cohort()[0][:12].with_row_index("patient_id")
VISITS = pl.DataFrame({"patient_id": [0, 0, 1], "day": [-90, -5, -20], "code": ["x1", "x2", "x3"]})


def answers(model):
    for shown in "describe", "summary":
        getattr(model, shown, str)()
    if isinstance(model, rs.MultiStateCox):
        return model.predict_states(X, [1, 2], "well")
    inputs = rs.VisitSequences.from_frames(X, VISITS) if isinstance(model, rs.SurvivalLSTM) else X
    return np.append(model.predict(inputs), model.predict_risk(inputs, [1, 2]))


def objects(entry):
    """Every saved object, outermost first."""
    if isinstance(entry, dict) and "class" in entry:
        yield entry
    if isinstance(entry, dict | list):
        for item in entry.values() if isinstance(entry, dict) else entry:
            yield from objects(item)


def own_arrays(entry):
    """The keys of the arrays in a field, but not in the objects that it holds."""
    if isinstance(entry, dict) and "array" in entry:
        yield entry["array"]
    elif isinstance(entry, list) or (isinstance(entry, dict) and "class" not in entry):
        for item in entry.values() if isinstance(entry, dict) else entry:
            yield from own_arrays(item)


def alterations(model, arrays, classes, done):
    """Change one thing at a time in place, once for each field of each class."""
    for entry in [entry for entry in objects(model) if entry["class"] in classes]:
        for fields in entry["arguments"], entry["fitted"]:
            for field, original in list(fields.items()):
                if (name := f"{entry['class']}.{field}") in done:
                    continue
                done.add(name)
                del fields[field]
                yield f"{name} missing"
                for fields[field] in FIELD_CHANGES:
                    yield f"{name} = {fields[field]}"
                fields[field] = original
                for key in list(own_arrays(original))[:1]:
                    array = arrays[key]
                    for kind, change in ARRAY_CHANGES.items():
                        arrays[key] = np.ascontiguousarray(change(array))
                        yield f"{name} {kind}"
                    arrays[key] = array


def is_out_of_bounds_in_a_kernel(error):
    if not isinstance(error, IndexError):
        return False
    frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    source = Path(frame.f_code.co_filename).read_text()
    return "kernel" in source.splitlines()[frame.f_code.co_firstlineno - 1]


def harm(path):
    try:
        answers(rs.load(path))
    except rs.InputError as error:
        if isinstance(error.__cause__, MemoryError):
            return "runs out of memory"
        return "reads out of bounds" if is_out_of_bounds_in_a_kernel(error.__cause__) else None
    except Exception as error:
        return repr(error)
    return None


def main(paths, classes, folder):
    warnings.simplefilter("ignore")
    path, done = Path(folder, "altered.riskset"), set()
    for source in paths:
        arrays = load_file(source)
        with safe_open(source, "numpy") as file:
            header = file.metadata()
        content = json.loads(header["description"])
        for case in alterations(content["model"], arrays, classes, done):
            faulthandler.dump_traceback_later(60, exit=True)
            text = json.dumps(content)
            renewed = {"description": text, "sha256": _checksum(text, arrays)}
            save_file(arrays, path, header | renewed)
            if found := harm(path):
                print(f"{case}: {found}", flush=True)
    print(f"Tried {len(done)} fields")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--classes", nargs="+", default=CLASSES, help="damage only these")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(options.files, options.classes, folder)
