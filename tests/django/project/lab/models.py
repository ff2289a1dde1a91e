from django.db import models


class Note(models.Model):
    text = models.CharField(max_length=100)


def notes():
    return sorted(Note.objects.values_list("text", flat=True))
