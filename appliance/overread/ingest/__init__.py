"""From a site's files to cases and questions."""
