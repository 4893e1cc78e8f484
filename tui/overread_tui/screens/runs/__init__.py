"""The screens that start an audit, and lead from its figures down to their cases."""
