"""What values are while a function is translated, and the builder that writes their IR."""
