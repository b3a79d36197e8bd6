"""Pictures of results. Each module draws plain arrays, and is imported on first use."""
