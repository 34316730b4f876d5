"""What happens if it runs? The executor, its back ends, and live and offline replay."""
