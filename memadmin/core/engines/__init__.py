"""Django's database engines, changed in one way: transactions take turns, so one may check and then act.

Reads outside a transaction never wait. Nothing slow, such as embedding or a call to Mem0, may happen inside one.
"""

WAIT_SECONDS = 30
