"""The fields of the panels, and forms made of them."""
