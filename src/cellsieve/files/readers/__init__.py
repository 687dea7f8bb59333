"""One reader for each format. `formats.read_any` picks it, and each returns `Contents`."""
