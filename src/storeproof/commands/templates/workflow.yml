name: Storeproof

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  storage:
    runs-on: ubuntu-latest
    services:
      postgres:
        image: postgres:17
        env:
          POSTGRES_PASSWORD: only-for-this-job
        ports: ["5432:5432"]
        options: --health-cmd "pg_isready -h 127.0.0.1" --health-interval 2s --health-retries 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # The matrix of a pull request compares with the base branch's baseline.
      - uses: actions/setup-python@v5
        with:
          python-version: "@PYTHON@"
      - run: pip install "storeproof[postgres] @ ${SOURCE:?needs the git URL of Storeproof}"@PROJECT@
        env:
          SOURCE: @SOURCE@
      - run: python -m pytest --storeproof-require postgres
        env:
          STOREPROOF_POSTGRES: postgresql://postgres:only-for-this-job@127.0.0.1:5432/postgres
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: storeproof-report
          path: storeproof-report
