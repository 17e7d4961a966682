"""k-means under limits on size, weight and radius. Only runs that set one import `fitting`."""
