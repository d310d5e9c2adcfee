"""Many bags, on several workers."""
