"""Parsing of numbers in CSV cells."""

import re

import pytest

from service.cli.importing.csv_reader import parse_csv_number


@pytest.mark.parametrize("text", ["1.5", "12,34,5", "nan", "1e999", "1_0", "-", ",", "1 5"])
def test_invalid_number_with_decimal_comma_raises_value_error(text):
    with pytest.raises(ValueError, match=re.escape(repr(text))):
        parse_csv_number(text, ",")
