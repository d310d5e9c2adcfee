"""Every setting, declared once. Parameters, flags, keywords and the manual come from that."""
