"""A FastAPI shop whose orders and tasks share one SQLite file, and so one transaction.

    uvicorn demo.shop.app:app

    curl localhost:8000/orders --json '{"items": {"tea": 8, "cup": 2}}'    places order 1
    curl localhost:8000/orders/1                                           shows how far it is
    curl localhost:8000/orders/1/receipt                                   waits for its result

Each customer also has a cart, which is an addressed actor.

    curl localhost:8000/carts/ada --json '{"name": "tea", "count": 2}'     adds to her cart
    curl localhost:8000/carts/ada                                          shows it
    curl localhost:8000/carts/ada/checkout -X POST                         orders what it holds

`SHOP_DATABASE` names the file, which is `shop.db` by default. Kill the server while it packs an
order, and the next one packs it again within seconds. A cart that gets no item for an hour, or for
`SHOP_CART_LIFE`, is emptied.
"""
