"""The Node-RED flow for an estate."""
