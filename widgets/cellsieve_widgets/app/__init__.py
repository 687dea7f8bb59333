"""The workbench as a page of its own, for people with no notebook."""
