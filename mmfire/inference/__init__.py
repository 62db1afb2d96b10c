"""One Detector and one result type."""
