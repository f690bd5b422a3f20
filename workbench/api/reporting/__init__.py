"""What a page says about a fit. `workbench.report` draws and typesets it."""
