"""Fits the rule that tells what is in scope, over many tasks: python -m experiments.rejection"""
