"""Records and steers a user's own training loop. See docs/guides/attach.md."""
