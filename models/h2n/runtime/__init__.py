"""Arrays, devices and compiled code. Nothing here knows of recommending."""
