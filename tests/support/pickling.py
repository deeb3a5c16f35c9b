import contextlib

import cloudpickle


@contextlib.contextmanager
def sent_by_value(module, runtime):
    """Inside, the module's code travels whole. Real Ray's workers may be unable to import it."""
    pickler = getattr(runtime, "cloudpickle", cloudpickle)
    pickler.register_pickle_by_value(module)
    try:
        yield
    finally:
        pickler.unregister_pickle_by_value(module)
