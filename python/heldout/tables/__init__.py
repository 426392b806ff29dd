"""Tables as people save or type them: any usual separator and encoding, titles, empty rows."""
