"""The typed results, tables and curves that every output shows."""
