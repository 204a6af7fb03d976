"""Tables of edits to make, as people save them, read into requests."""
