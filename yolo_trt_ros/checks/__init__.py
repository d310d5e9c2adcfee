"""Is this layout, engine or output right?"""
