"""What every layer uses: types, the cache, and what has to be known of torch.compile."""
