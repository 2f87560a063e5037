"""Alter each array and whole number of some model files, renew the checksum, and predict.

Run as `python -m tests.models.altered_files FILE...`. With Numba switched off, a kernel that
would read out of bounds raises an IndexError, which is how one is found.
"""

import faulthandler
import json
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import riskset as rs
from riskset.models.files import _checksum
from tests.models.test_contract import answers, cohort

ARRAY_CHANGES = [
    lambda array: array[:0],
    lambda array: array[..., :-1],
    lambda array: array[::-1],
    lambda array: array[None],
    lambda array: array.astype(np.int8),
    lambda array: np.zeros_like(array),
    lambda array: np.full_like(array, -(10**6)),
    lambda array: np.full_like(array, np.nan if array.dtype.kind == "f" else 10**6),
]


def places(entry, name=""):
    """Each argument or fitted attribute, with the dict or list that holds it and its key there."""
    for key, item in entry.items() if isinstance(entry, dict) else enumerate(entry):
        own = f"{entry['class']}." if isinstance(entry, dict) and "class" in entry else name
        own += "" if isinstance(key, int) else f"{key}."
        if key == "array" or type(item) is int:
            yield own, entry, key
        elif isinstance(item, dict | list):
            yield from places(item, own)


def alterations(content, arrays, done):
    """Change one thing at a time in place, once for each kind of thing."""
    for name, holder, key in places(content):
        if name in done:
            continue
        done.add(name)
        changes = ARRAY_CHANGES if key == "array" else [lambda _: -1, lambda _: 10**12]
        holder, key = (arrays, holder[key]) if key == "array" else (holder, key)
        original = holder[key]
        for change in changes:
            changed = change(original)
            holder[key] = np.ascontiguousarray(changed) if holder is arrays else changed
            yield name
        holder[key] = original


def is_in_a_kernel(error):
    frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    source = Path(frame.f_code.co_filename).read_text()
    return "kernel" in source.splitlines()[frame.f_code.co_firstlineno - 1]


def main(paths):
    warnings.simplefilter("ignore")
    X, done = cohort()[0][:12], set()
    for path in paths:
        arrays = load_file(path)
        with safe_open(path, "numpy") as file:
            header = file.metadata()
        content = json.loads(header["description"])
        for name in alterations(content, arrays, done):
            print(name, flush=True)
            faulthandler.dump_traceback_later(60, exit=True)
            text = json.dumps(content)
            save_file(
                arrays, path, header | {"description": text, "sha256": _checksum(text, arrays)}
            )
            try:
                answers(rs.load(path), X)
            except Exception as error:
                if isinstance(error, IndexError) and is_in_a_kernel(error):
                    raise


if __name__ == "__main__":
    main(sys.argv[1:])
