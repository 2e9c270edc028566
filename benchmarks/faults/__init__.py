"""The real agent under faults. All weather here is made up."""
