"""`storeproof migrations` on a Django project."""

SETTINGS = """
    INSTALLED_APPS = ["django.contrib.contenttypes", "shop"]
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "real.db"}}
    DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
"""
MODELS = """
    from django.db import models

    class Order(models.Model):
        total = models.IntegerField(default=0)
"""
MIGRATIONS = {
    "0001_initial": """
        m.CreateModel("Customer", [ID()]),
        m.CreateModel("Order", [
            ID(),
            ("customer", models.ForeignKey("Customer", models.CASCADE, null=True)),
            ("code", models.UUIDField()),
            ("state", models.CharField(max_length=9, choices=[("new", "New"), ("paid", "Paid")])),
        ]),
    """,
    "0002_reads": """
        m.RunPython(lambda apps, _: [
            {"new": 1, "paid": 2}[one.state] + one.code.int
            for one in apps.get_model("shop", "Order").objects.all()
        ], m.RunPython.noop),
    """,
    "0003_unique": """m.AddField("Order", "slug", models.SlugField(default="x", unique=True)),""",
    "0004_triggers": """
        m.RunPython(lambda apps, _: apps.get_model("shop", "Order").objects.update(
            customer=apps.get_model("shop", "Customer").objects.first()
        )),
        m.AddField("Order", "note", models.TextField(null=True)),
    """,
}


def test_a_django_history(project, check, postgres):
    project.env(STOREPROOF_POSTGRES=postgres, PYTEST_ADDOPTS="-p pytest_django.plugin")
    project.configure("[tool.storeproof.app]", 'django = "settings"')
    project.write("settings.py", SETTINGS)
    project.write("shop/__init__.py", "")
    project.write("shop/models.py", MODELS)
    project.write("shop/migrations/__init__.py", "")
    earlier = []
    for name, operations in MIGRATIONS.items():
        project.write(
            f"shop/migrations/{name}.py",
            "from django.db import migrations as m, models",
            'ID = lambda: ("id", models.AutoField(primary_key=True))',
            f"class Migration(m.Migration):\n    dependencies = {earlier}\n    operations = [",
            operations,
            "]",
        )
        earlier = [("shop", name)]

    run = check()

    assert run.exit == 1
    assert run.failures == {
        "0003_unique over-rows": {"sqlite", "postgres"},
        "0004_triggers over-rows": {"postgres"},
        "models missing-column": {"sqlite", "postgres"},
    }
    assert run.table["shop.0001_initial"] == run.table["shop.0002_reads"] == ["✓", "✓"]
    assert run.table["shop.0004_triggers"][0] == "up only"
    assert "pending trigger events" in run.output and "shop/models.py:5 Order" in run.output
    assert "makemigrations would write: Delete model Customer" in run.output
    assert "contenttypes" not in run.output and not (project.path / "real.db").exists()
