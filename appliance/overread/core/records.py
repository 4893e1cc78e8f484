"""The base of the records that are stored, or that pass between processes."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable record that refuses unknown fields.

    Its validation errors leave out the input, which could be patient data.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)
