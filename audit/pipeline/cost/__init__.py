"""What a run will cost: its work, counted once for the dry run, the disk check and the bar."""
