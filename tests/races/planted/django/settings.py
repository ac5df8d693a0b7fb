SECRET_KEY = "test"
INSTALLED_APPS = ["club"]
ROOT_URLCONF = "club.views"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "dev.db"}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
