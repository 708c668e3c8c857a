"""The commands and the server, which alone print and exit."""
