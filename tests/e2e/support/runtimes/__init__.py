"""What the tests of each language share."""
