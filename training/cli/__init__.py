"""The `leafcast-train` command."""
