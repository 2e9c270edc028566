"""What turns a computer into a station: the installer, its unit and its command."""
