"""Small jobs that together call every kernel, with every type of argument that users can cause.

`orebody compile` finds each module here, and calls its `warm_up` with a scratch folder.
"""
