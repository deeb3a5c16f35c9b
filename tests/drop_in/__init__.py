"""Running a Ray program or test suite on miniray, unmodified."""
