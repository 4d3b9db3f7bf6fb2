"""`paced run`: gives one command its terms, stands by while it runs, and says how it ended."""
