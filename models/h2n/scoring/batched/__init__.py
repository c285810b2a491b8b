"""The scorer for any network on any device. On a GPU each of its two stages is one copy in and one copy out."""
