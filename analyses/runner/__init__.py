"""Finds the analyses, runs them, and writes their pages."""
