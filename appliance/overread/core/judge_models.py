"""The entailment models that the compact judge can use, by their names on the hub."""

ENTAILMENT = "cross-encoder/nli-deberta-v3-small"

RETIRED_ENTAILMENT = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
"""An earlier default, which is never downloaded now. A site that has no other still uses it."""

WHY_RETIRED = "was trained on ANLI, which is for non-commercial use"

HOW_TO_REPLACE = (
    f"Replace it with {ENTAILMENT}: install a newer bundle, or run `overread fetch` on a "
    "connected machine and copy its models folder."
)
