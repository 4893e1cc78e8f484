"""A vendor's drafted reports, which stand in for a product that takes no questions."""
