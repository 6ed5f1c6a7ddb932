"""The sums that allocation and stopping read, and the one class that updates them."""
