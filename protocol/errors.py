"""The two kinds of failure that callers are expected to handle."""


class InputError(ValueError):
    """A file, setting or argument that the user can mend. Commands print it without a traceback."""


class ProtocolError(Exception):
    """Another party broke the rules. Its message is logged and dropped, and changes nothing."""
