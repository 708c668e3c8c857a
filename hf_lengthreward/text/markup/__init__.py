"""What in a text is not prose: the kinds of protected text, and the syntaxes of programs' messages."""
