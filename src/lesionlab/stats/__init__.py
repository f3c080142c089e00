"""Statistics as pure functions on arrays.

``outcome`` is 1 or 0 and a higher score means disease. ``patient`` has one value a case, equal for
cases that are not independent. No array may hold NaN.
"""
