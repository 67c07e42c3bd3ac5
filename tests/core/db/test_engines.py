from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from memadmin.trail.models import Chain


@pytest.mark.django_db(transaction=True)
def test_transactions_take_turns_so_that_one_may_check_and_then_act():
    def count_on(number):
        try:
            with transaction.atomic():
                Chain.objects.filter(name="c").update(length=Chain.objects.get(name="c").length + 1)
                if number % 2:
                    transaction.set_rollback(True)
        finally:
            connection.close()

    Chain.objects.create(name="c")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_on, range(40)))
    assert Chain.objects.get(name="c").length == 20
