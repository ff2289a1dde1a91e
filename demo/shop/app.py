"""The routes, and the scheduler that runs beside them on the server's loop."""

import contextlib
import os
from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

import attrs
from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import JSONResponse

import actors
from demo.shop import database
from demo.shop.tasks import Order, Receipt, pack

DATABASE = Path(os.environ.get("SHOP_DATABASE", "shop.db"))


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    await database.create(DATABASE)
    async with actors.open_scheduler(
        store=f"sqlite:///{DATABASE}",
        shared={"database": DATABASE},
        poll=0.1,  # how soon an order is seen, and its progress
        lease=5,  # how soon a killed server's orders are taken up again
    ) as scheduler:
        yield {"scheduler": scheduler}


app = FastAPI(title="Shop", lifespan=lifespan)


def packing_of(number: int) -> str:
    return f"pack-{number}"


@app.post("/orders", status_code=HTTPStatus.ACCEPTED)
async def place_order(order: Order) -> dict[str, int]:
    """The order, its task and the change of stock are committed together, or not at all."""
    async with database.transaction(DATABASE) as connection:
        number = await database.insert_order(connection, order.customer)
        await actors.connect_async(connection).using(id=packing_of(number)).submit(pack, order)
        for name, count in order.items.items():
            await database.take_from_stock(connection, name, count)
    return {"number": number}


@app.get("/orders/{number}")
async def show_order(number: int, request: Request) -> dict[str, Any]:
    task = await request.state.scheduler.get(packing_of(number))
    return {"status": task.status, "progress": task.progress and attrs.asdict(task.progress)}


@app.get("/orders/{number}/receipt")
async def wait_for_receipt(
    number: int, request: Request, wait: Annotated[float, Query(ge=0, le=60)] = 30
) -> Receipt:
    try:
        result = await request.state.scheduler.result(packing_of(number), timeout=wait)
    except TimeoutError:
        raise HTTPException(HTTPStatus.GATEWAY_TIMEOUT, "it is still being packed") from None
    except actors.TaskFailed:
        raise HTTPException(HTTPStatus.INTERNAL_SERVER_ERROR, "it could not be packed") from None
    return Receipt.model_validate(result)


@app.exception_handler(actors.UnknownTask)
async def no_such_order(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "there is no such order"}, HTTPStatus.NOT_FOUND)


@app.exception_handler(database.NotInStock)
async def not_in_stock(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, HTTPStatus.CONFLICT)
