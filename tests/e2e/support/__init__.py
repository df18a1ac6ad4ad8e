"""What the end-to-end tests, scripts/bench and scripts/soak share."""
