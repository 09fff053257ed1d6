"""k-means. `api.kmeans` opens the `points`, picks a start in `starts`, and runs `lloyd`."""
