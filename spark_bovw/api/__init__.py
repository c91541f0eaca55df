"""The Python interface, which `spark_bovw` exports and the command line calls.

A method checks its arguments, chooses the engine, calls one job, and returns an object for what the
job wrote. It imports that job only when it is called, so that no command waits for another's
libraries.
"""
