# One job per server verifies its provider and runs the shipped suites; `check` merges the records.
# The jobs for Windows and macOS need no server.
name: providers

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# Naming the shell turns on pipefail, so that `tee` hides no failure.
defaults:
  run:
    shell: bash

jobs:
  # Without this variable SQL Server's container exits, and its job dies before any step can say why.
  licence:
    runs-on: ubuntu-24.04
    steps:
      - if: vars.ACCEPT_EULA != 'Y'
        run: |
          echo "::error::The sqlserver job needs Microsoft's licences. To accept them, set the repository variable ACCEPT_EULA to Y."
          exit 1

  server:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    # More than its steps' limits together: a job that times out uploads nothing.
    timeout-minutes: 160
    strategy:
      fail-fast: false
      # The password is that of a container that lives for one job.
      matrix:
        include:
          - name: postgres
            image: postgres:17
            port: 5432
            health: pg_isready -h 127.0.0.1
            variable: STOREPROOF_POSTGRES
            value: postgresql://postgres:One_job_only_1@127.0.0.1:5432/postgres
          - name: mysql
            image: mysql:8.4
            port: 3306
            health: mysqladmin ping -h 127.0.0.1
            variable: STOREPROOF_MYSQL
            value: mysql://root:One_job_only_1@127.0.0.1:3306/test
          - name: mariadb
            image: mariadb:11
            port: 3306
            health: healthcheck.sh --connect --innodb_initialized
            variable: STOREPROOF_MARIADB
            value: mariadb://root:One_job_only_1@127.0.0.1:3306/test
          - name: sqlserver
            image: mcr.microsoft.com/mssql/server:2022-latest
            port: 1433
            health: /opt/mssql-tools18/bin/sqlcmd -C -U sa -P One_job_only_1 -Q 'SELECT 1'
            variable: STOREPROOF_SQLSERVER
            value: mssql://sa:One_job_only_1@127.0.0.1:1433/master?TrustServerCertificate=yes
          - name: oracle
            image: gvenzl/oracle-free:23-slim-faststart
            port: 1521
            health: healthcheck.sh
            variable: STOREPROOF_ORACLE
            value: system/One_job_only_1@127.0.0.1:1521/FREEPDB1
    services:
      database:
        image: ${{ matrix.image }}
        ports:
          - 127.0.0.1:${{ matrix.port }}:${{ matrix.port }}
        env:
          POSTGRES_PASSWORD: One_job_only_1
          MYSQL_ROOT_PASSWORD: One_job_only_1
          MYSQL_DATABASE: test
          MSSQL_SA_PASSWORD: One_job_only_1
          ORACLE_PASSWORD: One_job_only_1
          # To accept Microsoft's licences, set the repository variable ACCEPT_EULA to Y.
          ACCEPT_EULA: ${{ vars.ACCEPT_EULA }}
        options: >-
          --health-cmd "${{ matrix.health }}"
          --health-interval 5s --health-timeout 10s --health-retries 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install Microsoft's ODBC driver
        if: matrix.name == 'sqlserver'
        env:
          ACCEPT_EULA: ${{ vars.ACCEPT_EULA }}
        run: |
          sudo apt-get update
          sudo --preserve-env=ACCEPT_EULA apt-get install -y msodbcsql18
      - run: pip install '.[dev]'
      - name: Name the server
        env:
          SETTING: ${{ matrix.variable }}=${{ matrix.value }}
        run: |
          echo "$SETTING" >>"$GITHUB_ENV"
          mkdir "$RUNNER_TEMP/bug-report"
      - name: Verify the provider
        timeout-minutes: 10
        working-directory: ${{ runner.temp }}
        run: storeproof providers --verify 2>&1 | tee bug-report/verify.txt
      # Off is the product's default. The shipped stores need it on, so only the provider is tried.
      - name: Verify it without read-committed snapshot
        if: ${{ !cancelled() && matrix.name == 'sqlserver' }}
        timeout-minutes: 10
        run: |
          cd "$(mktemp -d)"
          printf '[tool.storeproof.provider.sqlserver]\nread_committed_snapshot = false\n' >pyproject.toml
          storeproof providers --verify 2>&1 | tee "$RUNNER_TEMP/bug-report/verify-no-snapshot.txt"
      - name: Verify it through mssql-python
        if: ${{ !cancelled() && matrix.name == 'sqlserver' }}
        timeout-minutes: 10
        run: |
          cd "$(mktemp -d)"
          printf '[tool.storeproof.provider.sqlserver]\ndriver = "mssql-python"\n' >pyproject.toml
          storeproof providers --verify 2>&1 | tee "$RUNNER_TEMP/bug-report/verify-mssql-python.txt"
      - name: Provider tests, on a login with the documented rights
        if: ${{ !cancelled() }}
        timeout-minutes: 20
        run: >-
          pytest -p no:storeproof tests/providers/test_verify.py tests/providers/test_namespaces.py
          -k '${{ matrix.name }} and not planted' 2>&1 | tee "$RUNNER_TEMP/bug-report/provider-tests.txt"
      # Estimated, not measured: 10 to 20 minutes on SQL Server, and 30 to 60 on Oracle.
      - name: Shipped suites
        timeout-minutes: 90
        if: ${{ !cancelled() }}
        working-directory: ${{ runner.temp }}
        run: storeproof demo --all --out record 2>&1 | tee bug-report/suites.txt
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: record-${{ matrix.name }}
          path: ${{ runner.temp }}/record/record.json
      - name: Gather what a bug report needs
        if: ${{ failure() }}
        env:
          CONTAINER: ${{ job.services.database.id }}
        run: |
          mkdir -p "$RUNNER_TEMP/bug-report"
          cd "$RUNNER_TEMP/bug-report"
          pip freeze >packages.txt
          docker logs "$CONTAINER" >server.log 2>&1
          docker inspect --format '{{.Config.Image}} {{.Image}}' "$CONTAINER" >image.txt
      - uses: actions/upload-artifact@v6
        if: ${{ failure() }}
        with:
          name: bug-report-${{ matrix.name }}
          path: |
            ${{ runner.temp }}/bug-report
            ${{ runner.temp }}/record

  system:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, macos-15]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install '.[alembic,async,crypto,mysql,postgres]' django pytest-asyncio pytest-cov pytest-django pytest-timeout hypothesis markdown-it-py
      - name: Core tests on memory, files and SQLite
        timeout-minutes: 50
        run: ci/test-portable python 2>&1 | tee "$RUNNER_TEMP/tests.txt"
      - if: ${{ failure() }}
        run: pip freeze >"$RUNNER_TEMP/packages.txt"
      - uses: actions/upload-artifact@v6
        if: ${{ failure() }}
        with:
          name: bug-report-${{ matrix.os }}
          path: ${{ runner.temp }}/*.txt

  check:
    needs: server
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      - uses: actions/download-artifact@v7
        with:
          pattern: record-*
          path: ${{ runner.temp }}
      # Each is named, so that a job that left no record fails the check.
      - name: Merge the records
        working-directory: ${{ runner.temp }}
        run: storeproof check record-{postgres,mysql,mariadb,sqlserver,oracle} --out matrix
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: matrix
          path: ${{ runner.temp }}/matrix
