"""`tf.get_logger` and `tf.compat.v1.logging`."""

import logging
from logging import DEBUG, ERROR, FATAL, INFO, WARNING

__all__ = ["DEBUG", "ERROR", "FATAL", "INFO", "WARNING"]

_logger = logging.getLogger("tensorflow")
if not logging.getLogger().handlers:
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    _logger.addHandler(_handler)

log, debug, info = _logger.log, _logger.debug, _logger.info
warning, error, fatal = _logger.warning, _logger.error, _logger.critical
get_verbosity, set_verbosity = _logger.getEffectiveLevel, _logger.setLevel


def get_logger() -> logging.Logger:
    """The logger named `tensorflow`."""
    return _logger
