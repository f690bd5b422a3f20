"""One script a question. Run one by itself, or by name with `workbench run`."""
