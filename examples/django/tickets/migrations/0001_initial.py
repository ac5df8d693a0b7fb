from django.db import migrations, models


def seed(apps, editor):
    shows = apps.get_model("tickets", "Show").objects.using(editor.connection.alias)
    shows.create(title="Opening night", seats=1)


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Show",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False)),
                ("title", models.CharField(max_length=80, unique=True)),
                ("seats", models.IntegerField()),
            ],
        ),
        migrations.RunPython(seed),
    ]
