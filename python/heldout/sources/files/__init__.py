"""Files: which kind each is, CmdStan output, and tables as people save or type them."""
