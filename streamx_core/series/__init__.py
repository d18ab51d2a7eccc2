"""Reads time series from CSV files in common spreadsheet and logger formats. Nothing here is compiled."""
