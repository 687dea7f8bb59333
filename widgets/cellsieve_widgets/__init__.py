"""Notebook panels and views for cellsieve."""
