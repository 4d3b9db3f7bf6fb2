"""What is true: readings, accounts, and what a request costs."""
