"""Nights: train every run anew, keep what came of it, and judge it by the nights before."""
