"""This package turns a DICOM file or a picture into the image that a model is shown."""
