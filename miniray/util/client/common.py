"""Ray Client's types."""


class ClientObjectRef:
    """Libraries test for it with `isinstance`, and here nothing is one."""
