"""Many audits in one table, ranked only where the comparison is fair."""
