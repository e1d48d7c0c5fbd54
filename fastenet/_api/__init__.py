"""The public functions: validate, hand over to the engine, wrap the result."""
