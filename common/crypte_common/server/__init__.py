"""What the two servers have in common: settings, storage, access control and start-up."""
