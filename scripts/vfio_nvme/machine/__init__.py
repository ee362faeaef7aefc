"""Inspecting and preparing the machine under test. The standard library alone."""
