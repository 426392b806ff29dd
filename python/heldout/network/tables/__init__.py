"""The three kinds of table, read as studies with arms."""
