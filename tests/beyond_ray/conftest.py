from tests.support.fresh import start  # noqa: F401
