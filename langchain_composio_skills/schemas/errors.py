"""The two faults have different owners: nobody in a run can mend a schema, while the model can mend its arguments."""


class SchemaError(ValueError):
    """A tool's input schema cannot be used."""


class ArgumentError(ValueError):
    """Arguments do not fit a tool's schema. The message is written for the model that must repair them."""
