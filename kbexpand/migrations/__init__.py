"""The only code that knows an older format.

A model or a corpus is upgraded in memory when it is read. A knowledge base is upgraded once, before its next
write, so one that may only be read opens as it is.
"""
