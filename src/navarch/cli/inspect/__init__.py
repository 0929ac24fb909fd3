"""Commands that only read: previews, status, `doctor` and `interpret`."""
