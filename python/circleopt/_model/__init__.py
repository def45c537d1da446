"""A model as Python sees it: its entry points, its arrays, and building one."""
