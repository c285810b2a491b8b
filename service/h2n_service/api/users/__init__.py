"""Events, and the users whose histories they make."""
