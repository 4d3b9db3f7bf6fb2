"""Running recorded readings through the core, and scoring its forecasts."""
