"""The state API's errors."""


class RayStateApiException(Exception):
    """The question was wrong, or its answer would be incomplete."""


class ServerUnavailable(RayStateApiException):
    """The runtime has ended."""


class DataSourceUnavailable(Exception):
    """Ray raises this inside its dashboard. miniray never does."""
