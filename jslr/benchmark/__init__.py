"""Measuring throughput on random clips."""
