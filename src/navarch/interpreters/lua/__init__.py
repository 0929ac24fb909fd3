"""Runs Lua 5.1 in worker processes. Only they load Lua itself."""
