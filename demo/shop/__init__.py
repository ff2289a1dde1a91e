"""A FastAPI shop whose orders and tasks share one SQLite file, and so one transaction.

    uvicorn demo.shop.app:app

    curl localhost:8000/orders --json '{"items": {"tea": 8, "cup": 2}}'    places order 1
    curl localhost:8000/orders/1                                           shows how far it is
    curl localhost:8000/orders/1/receipt                                   waits for its result

`SHOP_DATABASE` names the file, which is `shop.db` by default. Kill the server while it packs an
order, and the next one packs it again within seconds.
"""
