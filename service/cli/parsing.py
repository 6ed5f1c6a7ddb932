"""Parse option values and configuration files."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

import typer

from service.common.errors import SetupError

YAML_SUFFIXES = (".yaml", ".yml")
MAX_EXACT_INTEGER = 2**53


def parse_number(value: str | float) -> float:
    """Parse `value` as a finite number, such as 0.05 or 5%, or raise `typer.BadParameter`."""
    text = str(value).strip()
    try:
        number = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise typer.BadParameter(f"{text!r} is not a number; expected a value such as 0.05 or 5%.")
    return number


def parse_number_list(text: str) -> list[float]:
    """Parse the comma-separated numbers in `text` with `parse_number`."""
    return [parse_number(part) for part in text.split(",")]


def parse_named_values(flag: str, texts: list[str], example: str) -> dict[str, str]:
    """Split each of `texts` at its first "=", and return the values by name.

    Raises `typer.BadParameter` for `flag`, with `example`, if a name is missing or repeated.
    """
    values: dict[str, str] = {}
    for text in texts:
        name, separator, value = (part.strip() for part in text.partition("="))
        if not (name and separator):
            message = f"got {text!r}; expected NAME=VALUE, as in {example}."
            raise typer.BadParameter(message, param_hint=flag)
        if name in values:
            raise typer.BadParameter(f"{name!r} is given twice; expected once.", param_hint=flag)
        values[name] = value
    return values


def parse_type_or_object(text: str) -> dict[str, Any]:
    """Parse a JSON object, or expand a bare type name to `{"type": text}`."""
    return _parse_json_object(text, text) if text.lstrip().startswith("{") else {"type": text}


def load_config_file(path: Path) -> dict[str, Any]:
    """Load an object from JSON, or from YAML if `path` ends in .yaml or .yml.

    The YAML version is 1.2, in which `no` is a string and 1e-3 is a number. A timestamp stays a
    string, and 1e5 is an integer. Raises `SetupError` if the content is invalid.
    """
    content: str | bytes = path.read_bytes()
    if path.suffix.lower() in YAML_SUFFIXES:
        content = _convert_yaml_to_json(content, path)
    return _parse_json_object(content, str(path))


def _convert_yaml_to_json(content: str | bytes, path: Path) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    class JsonConstructor(SafeConstructor):
        """Has its own table of constructors, so that other users of the library are unaffected."""

    def construct_number(constructor: SafeConstructor, node: Any) -> float:
        return _convert_exponent_form(constructor.construct_yaml_float(node), node.value)

    JsonConstructor.add_constructor("tag:yaml.org,2002:float", construct_number)
    JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_scalar)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = JsonConstructor
    try:
        return json.dumps(yaml.load(content))
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise SetupError(f"{path} is not valid YAML: {error}") from None


def _convert_exponent_form(number: float, text: str) -> float:
    """Return `number` as an integer if it is one and `text` has an exponent, as 1e5 does."""
    is_integer = "e" in text.lower() and number.is_integer() and abs(number) <= MAX_EXACT_INTEGER
    return int(number) if is_integer else number


def _parse_json_object(content: str | bytes, source_name: str) -> dict[str, Any]:
    try:
        value = json.loads(
            content,
            object_pairs_hook=_reject_duplicate_keys,
            parse_float=lambda text: _convert_exponent_form(float(text), text),
        )
        # Reject NaN and lone surrogates, which a request body cannot contain.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except UnicodeDecodeError:
        raise SetupError(f"{source_name} is not Unicode text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{source_name} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise SetupError(f"{source_name} must contain an object with named fields.")
    return value


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"the field {name!r} is given twice")
    return dict(pairs)
