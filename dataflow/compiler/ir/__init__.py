"""The immutable tree that every front end produces and every analysis reads."""
