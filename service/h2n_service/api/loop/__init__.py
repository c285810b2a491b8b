"""What a site calls: recommend, feedback and impressions."""
