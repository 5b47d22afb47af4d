"""Notes, chords, rhythm and melodies."""
