"""Columns of plain numbers out of many lines at once. Anything else in them raises ValueError."""

import warnings
from collections.abc import Sequence

import numpy as np


def even_columns(
    data: bytes | np.ndarray, columns: Sequence[int], delimiter: str = ",", decimal_mark: str = "."
) -> list[np.ndarray]:
    """Every line must have as many cells as the first. Arrow is 2 to 5 times as fast as NumPy."""
    import pyarrow
    from pyarrow import csv

    types = {f"f{column}": pyarrow.float64() for column in columns}
    buffer = pyarrow.py_buffer(data)
    try:
        table = csv.read_csv(
            buffer,
            csv.ReadOptions(use_threads=False, block_size=buffer.size + 1, autogenerate_column_names=True),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[], decimal_point=decimal_mark
            ),
        )
    except KeyError as error:
        raise ValueError(error) from None
    # Not `to_numpy`, which imports pandas if that is installed.
    found = (table[f"f{column}"] for column in columns)
    return [
        np.from_dlpack(each.chunk(0) if each.num_chunks == 1 else each.combine_chunks()) for each in found
    ]


def ragged_columns(text: str, columns: Sequence[int], delimiter: str | None) -> list[np.ndarray]:
    """Lines may differ in their other cells. With no delimiter, runs of blanks part the cells."""
    with warnings.catch_warnings(action="ignore"):  # of a text with no rows
        lines = text.split("\n")
        return list(
            np.loadtxt(lines, delimiter=delimiter, usecols=columns, comments=None, quotechar='"', ndmin=2).T
        )
