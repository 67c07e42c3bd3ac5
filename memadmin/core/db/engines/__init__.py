"""Django's database engines, changed so that transactions take turns, and one may check and then act.

Reads outside a transaction never wait. Nothing slow, such as embedding or a call to Mem0, may happen inside one.
"""

WAIT_SECONDS = 30
