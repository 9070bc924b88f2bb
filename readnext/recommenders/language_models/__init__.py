"""Filtering with unigram language models, shared by `lm-filter`, the publisher's side and the client.

Equation numbers are those of "A language model-based framework for multi-publisher content-based
recommender systems".
"""
