"""Judge draws: their diagnostics, and their agreement with a reference."""
