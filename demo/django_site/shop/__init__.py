"""A shop that writes its receipts in the background. In demo/django_site, on Django 6:

python manage.py migrate
python manage.py actors run &
python manage.py runserver &
curl -L -d item=teapot localhost:8000/orders
python manage.py actors list
python manage.py createsuperuser  # for the dashboard, at localhost:8000/admin/tasks/
"""
