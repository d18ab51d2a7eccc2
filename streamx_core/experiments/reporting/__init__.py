"""An experiment's findings as text, figures, a table and an HTML report."""
