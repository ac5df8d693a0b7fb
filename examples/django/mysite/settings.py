from pathlib import Path

HERE = Path(__file__).parent
SECRET_KEY = "only for this example"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "tickets"]
ROOT_URLCONF = "mysite.urls"
STATIC_URL = "/static/"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_TZ = True
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": HERE / "site.db"},
    "archive": {"ENGINE": "django.db.backends.sqlite3", "NAME": HERE / "archive.db"},
}
