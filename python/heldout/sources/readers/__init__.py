"""How blocks of draws are read. A reader knows nothing of what its values mean."""
