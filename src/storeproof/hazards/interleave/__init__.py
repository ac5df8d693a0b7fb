"""The search over the orders in which actors take their steps."""
