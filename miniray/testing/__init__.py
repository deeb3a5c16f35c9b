"""Support for test suites. pytest loads `miniray.testing.plugin` by itself."""
