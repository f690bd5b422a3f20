"""Measure wb.critique."""
