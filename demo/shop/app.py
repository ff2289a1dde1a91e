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
from pydantic import Field

import actors
from demo.shop import database
from demo.shop.cart import Cart, Item, Refusal
from demo.shop.tasks import Order, Receipt, packing_of, place

DATABASE = Path(os.environ.get("SHOP_DATABASE", "shop.db"))

Customer = Annotated[str, Field(pattern=r"^[\w.@-]{1,50}$")]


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


@app.post("/orders", status_code=HTTPStatus.ACCEPTED)
async def place_order(order: Order) -> dict[str, int]:
    return {"number": await place(DATABASE, order)}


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


def scheduler_of(request: Request) -> actors.Scheduler:
    scheduler: actors.Scheduler = request.state.scheduler
    return scheduler


@app.post("/carts/{customer}")
async def add_to_cart(customer: Customer, item: Item, request: Request) -> dict[str, int]:
    call = await scheduler_of(request).submit(Cart.at(customer).add, item)
    return await call.result()


@app.get("/carts/{customer}")
async def show_cart(customer: Customer, request: Request) -> dict[str, int]:
    call = await scheduler_of(request).submit(Cart.at(customer).contents)
    return await call.result()


@app.post("/carts/{customer}/checkout", status_code=HTTPStatus.ACCEPTED)
async def check_out(customer: Customer, request: Request) -> dict[str, int]:
    call = await scheduler_of(request).submit(Cart.at(customer).check_out)
    if isinstance(answer := await call.result(), Refusal):
        raise HTTPException(HTTPStatus.CONFLICT, answer.reason)
    return {"number": answer}


@app.exception_handler(actors.UnknownTask)
async def no_such_order(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "there is no such order"}, HTTPStatus.NOT_FOUND)


@app.exception_handler(database.NotInStock)
async def not_in_stock(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, HTTPStatus.CONFLICT)
