"""Any video in, one kind of mp4 out."""
