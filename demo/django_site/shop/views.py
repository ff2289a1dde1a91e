from django.core.exceptions import BadRequest
from django.http import Http404, JsonResponse
from django.shortcuts import redirect
from django.tasks import TaskResultStatus
from django.tasks.exceptions import TaskResultDoesNotExist
from django.views.decorators.http import require_POST

from shop.models import Order
from shop.tasks import write_receipt


@require_POST
def place_order(request):
    order = Order.objects.create(item=request.POST.get("item", "").strip())
    result = write_receipt.enqueue(order.pk)
    if not order.item:
        raise BadRequest("name an item")  # which rolls back the order and its task
    return redirect(receipt, result.id)


def receipt(request, id):
    try:
        result = write_receipt.get_result(id)
    except TaskResultDoesNotExist:
        raise Http404 from None
    written = result.status == TaskResultStatus.SUCCESSFUL
    return JsonResponse({"status": result.status, "text": result.return_value if written else None})
