"""These modules read radiology reports as hospital systems export them. They need no vault."""
