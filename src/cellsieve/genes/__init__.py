"""From labels to biology: marker genes, signatures and gene sets."""
