"""Finds pairs of patients with opposite answers, and scores a model on them."""
