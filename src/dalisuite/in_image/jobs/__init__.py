"""What every job in an image has, whatever it runs: its folder, its devices and its record."""
