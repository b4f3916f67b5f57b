"""The two faults have different owners: nobody in a run can mend a schema, while the model can mend its arguments."""

from collections.abc import Iterable


class SchemaError(ValueError):
    """A tool's input schema cannot be used."""


class ArgumentError(ValueError):
    """Arguments do not fit a tool's schema. The message is written for the model that must repair them."""

    fields: set[str]
    """Every top-level argument at fault, missing ones included, even if the message leaves some out. The names are
    the real ones, or for arguments that the tool lacks, those given. A fault of the whole call names none."""
    unknown: set[str]
    """Those of `fields` that the tool lacks."""

    def __init__(self, *message: object, fields: Iterable[str] = (), unknown: Iterable[str] = ()) -> None:
        super().__init__(*message)
        self.fields, self.unknown = set(fields), set(unknown)
