"""What will happen: the forecast, the line, the policy and the verdict."""
