"""What a run and those who watch it say to each other, and how they find each other."""
