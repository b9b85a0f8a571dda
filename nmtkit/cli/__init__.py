"""A thin file for each command. Heavy imports happen inside commands, so `--help` and `score` never load torch."""
