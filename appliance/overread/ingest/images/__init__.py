"""From a DICOM file or a picture to the image that a model is shown."""
