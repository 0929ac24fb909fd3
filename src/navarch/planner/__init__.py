"""Makes every decision, as pure functions that return their reasons. Time is an argument."""
