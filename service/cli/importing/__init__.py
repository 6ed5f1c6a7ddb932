"""Read CSV files of rewards or events, and send their rows in batches."""
