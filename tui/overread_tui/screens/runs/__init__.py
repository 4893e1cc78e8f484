"""Starting an audit, and following its figures down to their cases."""
