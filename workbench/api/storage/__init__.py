"""Fits and other results as files, written whole and over nothing but their own kind."""
