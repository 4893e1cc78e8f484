"""The cases behind a figure, as the commands, the UI, the annex and the export show them."""
