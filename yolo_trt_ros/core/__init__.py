"""Plain values and errors. Nothing here imports the rest of the package."""
