"""What the figures and the notebook views show, as arrays and tables. Nothing here draws."""
