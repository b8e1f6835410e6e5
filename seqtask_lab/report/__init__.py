"""One report that checks the claims of both papers against the bundled studies."""
