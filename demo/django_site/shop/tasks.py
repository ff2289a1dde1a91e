from django.tasks import task

import actors
from actors import DailyAt, Limit
from shop.models import Order


@task
@actors.task(retry=3, limit=Limit("printer", rate="10/s"))
def write_receipt(order_id):
    order = Order.objects.get(pk=order_id)
    order.receipt = f"Thank you for buying: {order.item}"
    order.save()
    return order.receipt


@actors.task(schedule=DailyAt("06:00"))  # in TIME_ZONE
async def count_orders(ctx):
    ctx.log.info("orders so far: %d", await Order.objects.acount())
