"""Running a program under chosen schedules. Nothing here is imported until somebody explores."""
