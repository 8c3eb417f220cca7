import numpy as np
import pytest

from edge_node.ingest.text_numbers import even_columns

VALUES = np.random.default_rng(0).standard_normal(200) * 10.0 ** np.arange(-20, 20, 0.2)
NOT_NUMBERS = ["", "true", "null", "[1]", "{}", "1]", "1,2", "1 2", "1e999", "9" * 30, "9" * 70]
STRAY_SIGNS = ["+", "+ 1", "+-1", "-+1", "++1", "1+2", "1+"]


@pytest.mark.parametrize("form", ["{!r}", "{:.6f}", "{:.18e}", "{:13.5E}", "{:.0e}", "{:+.6f}", "{:+13.5E}"])
@pytest.mark.parametrize(
    ("line", "column"), [("{}", 0), ("{};7;", 0), ("2026-01-02 10:00;pompe à eau;{}", 2)]
)
def test_every_bit_of_a_number_is_as_python_reads_it(form, line, column):
    cells = [form.format(value) for value in VALUES.tolist()]
    (found,) = even_columns("".join(line.format(cell) + "\n" for cell in cells), [column], ";")
    assert found.tolist() == [float(cell) for cell in cells]


@pytest.mark.parametrize("cell", NOT_NUMBERS + STRAY_SIGNS)
@pytest.mark.parametrize(("line", "column"), [("{}", 0), ("7;{};7", 1)])
def test_a_cell_that_is_not_one_plain_number_is_left_to_the_caller(cell, line, column):
    with pytest.raises(ValueError):
        even_columns("".join(line.format(each) + "\n" for each in ("1", cell, "3")), [column], ";")


@pytest.mark.parametrize("delimiter", [",", None])
@pytest.mark.parametrize("text", ["1,2\n3\n4,5,6\n", "1,2,3\n4\n5,6\n"])
def test_a_short_line_and_a_long_one_do_not_pass_for_two_even_ones(text, delimiter):
    with pytest.raises(ValueError, match="differ"):
        even_columns(text.replace(",", delimiter or " "), [1], delimiter)


def test_any_run_of_blanks_parts_two_cells():
    found = even_columns("  1.5 \t -2\n3 4e1  \n", [1, 0], None)
    assert [column.tolist() for column in found] == [[-2, 40], [1.5, 3]]
