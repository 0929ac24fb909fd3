"""Shows how two versions of an object differ."""
