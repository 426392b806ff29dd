"""Whatever holds draws, as a reader of blocks and a description of what they mean."""
