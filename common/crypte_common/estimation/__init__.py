"""Post-processing: from noisy measurements to tables with intervals. None of it costs budget.

The AS runs it to make an answer, and the SDK runs it again for intervals at any confidence.
"""
