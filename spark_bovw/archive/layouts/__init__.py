"""Labels and splits that an archive gives by its folders, its names and its label files."""
