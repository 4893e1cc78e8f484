"""What every screen is built on: pages, forms, dialogs and help. None knows a use case."""
