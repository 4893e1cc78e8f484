"""The base of the records that are stored, or that pass between processes or layers."""

import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

SETTINGS = ConfigDict(extra="forbid", hide_input_in_errors=True)
"""How a table of settings that a user writes is validated: an unknown one is refused."""


class Record(BaseModel):
    """An immutable record that refuses unknown fields.

    Its validation errors leave out the input, which could be patient data.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True
    )

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed, as `dataclasses.replace` would."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}.")
        return self.model_copy(update=changes)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def as_text(self) -> str:
        """Return it as one line of JSON. Unlike pydantic's, this takes a path that is not UTF-8."""
        return json.dumps(self.model_dump(), default=str)  # all else that it holds is a path


class SparseRecord(Record):
    """A record that is written with exactly the fields that it was given.

    So a record that an earlier release stored is shown as it was, without the fields added since.
    """

    model_config = ConfigDict(extra="allow")

    def given(self) -> dict[str, Any]:
        """Return the fields that it was given, from which to build a larger record."""
        return {name: value for name, value in self if name in self.model_fields_set}

    @model_serializer(mode="wrap")
    def _without_unset_fields(self, serialize: SerializerFunctionWrapHandler) -> Any:
        unset = type(self).model_fields.keys() - self.model_fields_set
        return {name: value for name, value in serialize(self).items() if name not in unset}
