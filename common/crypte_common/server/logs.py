"""A server's log: one JSON object a line, on stderr."""

import logging
import warnings

from pydantic.warnings import UnsupportedFieldAttributeWarning
from pythonjsonlogger.json import JsonFormatter


def log_as_json() -> None:
    formatter = JsonFormatter(
        ["asctime", "levelname", "name", "message"],
        datefmt="%Y-%m-%dT%H:%M:%S%z",
        rename_fields={"asctime": "time", "levelname": "level", "name": "logger"},
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    handler.addFilter(_without_colours)
    # Below warnings, other libraries log URLs, frames and SQL.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("crypte", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.captureWarnings(True)
    # FastAPI gives each body an alias, and mutes this warning while it makes the validator. Our
    # models defer their build, so that theirs is made later, at the first request.
    warnings.filterwarnings("ignore", "The 'alias' attribute", UnsupportedFieldAttributeWarning)


def _without_colours(record: logging.LogRecord) -> bool:
    vars(record).pop("color_message", None)  # uvicorn's copy of the message, for terminals
    return True
