def precompile(): pass
