"""The `working set` route: solving on the few columns that matter."""
