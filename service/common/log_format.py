"""Structured logging: one JSON object per line on stderr, without API keys or units."""

import logging
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson


class JsonLinesFormatter(logging.Formatter):
    """Formats a record, and the items of its `fields` attribute, as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        """Return `record` as a line of JSON."""
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            # An exception's message may contain request data, so log only its type and stack.
            error = record.exc_info[1]
            entry["error"] = type(error).__name__
            entry["trace"] = [
                f"{frame.filename}:{frame.lineno} in {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
        return orjson.dumps(entry).decode()


def build_log_config(level: str) -> dict[str, Any]:
    """Build a `logging.config.dictConfig` dictionary that logs the service at `level`.

    Libraries log at WARNING and above, because their lower levels include request data.
    """
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": "service.common.log_format.JsonLinesFormatter"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"service": {"level": level.upper()}},
    }
