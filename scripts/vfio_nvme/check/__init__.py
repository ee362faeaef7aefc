"""`check`: tests the engine on one drive against the kernel's driver."""
