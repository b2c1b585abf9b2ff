"""The fault campaign. Run it with scripts/test-faults, which gives it namespaces of its own."""
