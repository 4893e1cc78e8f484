"""A client for a PACS: it finds studies and retrieves them, by DIMSE or by DICOMweb."""
