"""Calibrate a simulator against experiments when the simulator is wrong."""
